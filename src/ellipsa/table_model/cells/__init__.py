"""Which cells are wrong, by Bayes' rule: predictors say what a cell should hold, and slips how it may go wrong."""
