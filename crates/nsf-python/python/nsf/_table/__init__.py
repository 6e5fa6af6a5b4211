"""Forecasts from tables: what the `nsf` command does."""
