// Everything public in the nn layer.
#pragma once

#include "reprise/nn/batch_norm.h"
#include "reprise/nn/group_norm.h"
#include "reprise/nn/init.h"
#include "reprise/nn/linear.h"
#include "reprise/nn/losses.h"
#include "reprise/nn/lstm.h"
#include "reprise/nn/optimizer.h"
#include "reprise/nn/parameters.h"
#include "reprise/nn/pooling.h"
#include "reprise/nn/schedule.h"
#include "reprise/nn/sequential.h"
#include "reprise/nn/state.h"
