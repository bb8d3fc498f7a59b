// Metrics of the flow-duration curve (Yilmaz and others, 2008) and of the peaks, as NeuralHydrology
// defines them for daily data. Each needs at least one day.
#pragma once

#include "metrics.h"

namespace examples::runoff {

/// FHV: the bias of the highest 2 % of flows, in percent.
double high_flow_bias(const Agreement& agreement);
/// FMS: the bias of the curve's slope from 20 % to 70 %, in percent.
double middle_slope_bias(const Agreement& agreement);
/// FLV: the bias of the lowest 30 % of flows, in percent.
double low_flow_bias(const Agreement& agreement);

/// The mean number of days by which the largest peaks are missed, up to 3.
double peak_timing(const Agreement& agreement);
/// The share of peaks without a simulated one within a day.
double missed_peaks(const Agreement& agreement);
/// The mean error on the days of the largest peaks, in percent.
double peak_error(const Agreement& agreement);

}  // namespace examples::runoff
