"""Importing this package sets Django up, so that tests elsewhere run without it."""

import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.site.settings"
django.setup()
