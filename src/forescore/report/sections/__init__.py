"""The sections of the report. Each lays out the sentences, charts and tables of one analysis."""
