# For `sbc design`: could two years of weekly data tell which of eight channels pay?
# `chase` is how closely spend follows demand, and `flight` how much each channel's spend varies on its own.
data: {weeks: 104, media_share: 0.12, r_squared: 0.85, flight: 1, chase: 1, state: 98}
design:
  level: 0.8
  gap: {roi: 1.8}
  linear: {python: "media_mix_design.py:design"}
  # Is the second channel worth more than it costs, and would a lift test help?
  decision: {contrast: {"roi[2]": 1}, threshold: 1}
  experiment: {contrast: {"roi[2]": 1}, se: 0.5}
grid:
  variant:
    base: {}
    four_years: {data: {weeks: 208}}
    more_media: {data: {media_share: 0.25}}
    less_noise: {data: {r_squared: 0.95}}
    more_flighting: {data: {flight: 2}}
    no_chasing: {data: {chase: 0}}
    four_changes: {data: {weeks: 208, media_share: 0.25, r_squared: 0.95, flight: 2}}
