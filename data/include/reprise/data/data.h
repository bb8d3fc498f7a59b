// Everything public in the data layer.
#pragma once

#include "reprise/data/cached.h"
#include "reprise/data/collate.h"
#include "reprise/data/csv.h"
#include "reprise/data/dataset.h"
#include "reprise/data/date.h"
#include "reprise/data/graph_dataset.h"
#include "reprise/data/images.h"
#include "reprise/data/labeled_text.h"
#include "reprise/data/loader.h"
#include "reprise/data/node_dataset.h"
#include "reprise/data/site_dataset.h"
#include "reprise/data/table.h"
#include "reprise/data/text_file.h"
#include "reprise/data/tokenizer.h"
#include "reprise/data/transforms.h"
