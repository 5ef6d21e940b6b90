"""One module per research question. Each returns numbers, which `messages` formats."""
