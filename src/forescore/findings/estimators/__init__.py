"""The models, intervals and tests that several analyses share."""
