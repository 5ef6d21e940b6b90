"""Django's settings. They follow from the FORESCORE_* variables, which docs/deployment.md lists."""

import os
from pathlib import Path
from urllib.parse import urlsplit

from forescore.site.protection import limits
from forescore.site.protection.logs import RedactingFormatter
from forescore.site.server import connection_settings
from forescore.site.server.data_directory import DataDirectory

DATA_DIRECTORY = DataDirectory(Path(os.environ["FORESCORE_DATA"]).resolve())
SECRET_KEY = DATA_DIRECTORY.secret_key.read_text()
SITE_URL = os.environ.get("FORESCORE_URL", "http://127.0.0.1:8000").rstrip("/")
_site_url = urlsplit(SITE_URL)

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "ninja",
    "forescore.site.ledger",
    "forescore.site.protection",
    "forescore.site.api",
    "forescore.site",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "forescore.site.protection.middleware.add_security_headers",
    "forescore.site.protection.middleware.reject_invalid_requests",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "forescore.site.api.bearer.authenticate_by_token",
    "forescore.site.protection.middleware.RateLimitMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "forescore.site.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "forescore.site.access.get_template_context",
            ]
        },
    }
]
FORM_RENDERER = "forescore.site.forms.Renderer"
AUTH_USER_MODEL = "site.User"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "home"

DATABASES = {
    "default": connection_settings.build_database_settings(
        os.environ.get("FORESCORE_DATABASE_URL"), DATA_DIRECTORY.database
    )
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_I18N = False
TIME_ZONE = "UTC"

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # Serves straight from the installed package, so nothing needs collecting.

MAIL_ENABLED = bool(os.environ.get("FORESCORE_SMTP_URL"))
DEFAULT_FROM_EMAIL = os.environ.get("FORESCORE_MAIL_FROM", f"forescore@{_site_url.hostname}")
EMAIL_TIMEOUT = 20
if MAIL_ENABLED:
    globals().update(connection_settings.build_mail_settings(os.environ["FORESCORE_SMTP_URL"]))
else:
    EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"

ALLOWED_HOSTS = [connection_settings.parse_site_host(SITE_URL), "localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = [SITE_URL]
HTTPS = _site_url.scheme == "https"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = HTTPS
if HTTPS:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = _site_url.netloc
    SECURE_REDIRECT_EXEMPT = ["^health$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.BODY_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = limits.FORM_FIELDS
FILE_UPLOAD_PERMISSIONS = 0o600

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": RedactingFormatter, "fmt": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # 4xx responses are routine.
    "loggers": {"django.request": {"level": "ERROR"}},
}
