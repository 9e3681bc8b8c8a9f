"""The expression language, its functions and its distributions.

Every value in here has a leading batch axis, of length 1 unless it differs between draws, so that one evaluation
serves all the draws of a fit.
"""
