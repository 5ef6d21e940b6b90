"""The hubverse layout: a directory of model outputs, target data and configuration."""
