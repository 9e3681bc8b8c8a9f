# For `sbc ensemble`: a LogNormal(0, 1) return looks modest for one channel. What does it say of eight?
data:
  share: [0.32, 0.18, 0.14, 0.11, 0.09, 0.07, 0.06, 0.03]
simulator:
  prior:
    roi[8]: lognormal(0, 1)
    noise_sd: half_normal(6)
derived:
  best_roi: max(roi)
  some_over_3: best_roi > 3
  some_over_5: best_roi > 5
  # A channel's weekly contribution has an sd of 35 * 0.3 * share * roi; these scales are tuned, not published.
  some_invisible: any(10.5 * share * roi < noise_sd / 10)
  plausible_and_visible: not some_invisible and not some_over_3
n_sims: 20000
