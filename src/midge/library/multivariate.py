"""multivariate"""
