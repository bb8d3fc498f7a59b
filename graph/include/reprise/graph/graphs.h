// Everything public in the graph layer.
#pragma once

#include "reprise/graph/batch.h"
#include "reprise/graph/cg_conv.h"
#include "reprise/graph/gat_conv.h"
#include "reprise/graph/gcn_conv.h"
#include "reprise/graph/gin_conv.h"
#include "reprise/graph/graph.h"
#include "reprise/graph/links.h"
#include "reprise/graph/message_passing.h"
#include "reprise/graph/mlp.h"
#include "reprise/graph/neighbor_sampler.h"
#include "reprise/graph/proximity.h"
#include "reprise/graph/receptive_field.h"
#include "reprise/graph/sage_conv.h"
