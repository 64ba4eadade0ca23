"""The files that Darknet reads and writes around a model: data sets, labels and results."""
