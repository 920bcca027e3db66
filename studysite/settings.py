"""One settings file, driven by the environment. docs/deployment.md lists the variables."""

from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from django.utils.csp import CSP

from studysite import environment

HOME = environment.create_home()
SECRET_KEY = environment.load_secret_key(HOME)
DEBUG = False

# A checkout holds templates/ and static/ beside this package, and a wheel in its assets/. Directly
# inside it, Django would find each a second time, as the app's own.
_package = Path(__file__).resolve().parent
ASSETS = _package / "assets" if (_package / "assets").is_dir() else _package.parent

INSTALLED_APPS = [
    "studysite",
    "survey",
    "recommender",
    "recommender.jobs",
    "axes",
    "crispy_forms",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_tasks_db",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "studysite.middleware.UploadLimitMiddleware",
    "studysite.middleware.DatabaseErrorMiddleware",
    "studysite.middleware.DuplicatePostMiddleware",
    "studysite.middleware.ResearcherSessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "studysite.middleware.ResearcherAuthenticationMiddleware",
    "studysite.middleware.ResearcherMessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
ACCESS_FILTERS = "survey.admin.members.ACCESS_FILTERS"
ROOT_URLCONF = "studysite.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
CRISPY_ALLOWED_TEMPLATE_PACKS = ["survey"]
CRISPY_TEMPLATE_PACK = "survey"

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
WHITENOISE_USE_FINDERS = True

DATABASES = {"default": environment.get_database_config(HOME)}
TASKS = {
    "default": {
        "BACKEND": "django_tasks_db.DatabaseBackend",
        "QUEUES": ["researchers", "participants"],
    }
}
JOB_FILES = HOME / "jobs"
LIST_TIME_LIMIT = environment.get_positive_int("CITESTUDY_LIST_TIME_LIMIT", "seconds", 60)

EMBEDDING_MODELS = environment.get_list("CITESTUDY_MODELS")

WEB_PROCESSES = environment.get_web_process_count()
UPLOAD_LIMIT = 64 * 2**20
ADMIN_UPLOAD_LIMIT = 2**30
FILE_UPLOAD_HANDLERS = ["studysite.uploads.AnonymousFileUploadHandler"]

TIME_ZONE = "UTC"
LANGUAGE_CODE = environment.get_language()
LOCALE_PATHS = [HOME / "locale"]

CONFIGURED_URL = environment.get_public_url()
SITE_URL = CONFIGURED_URL or environment.read_last_url(HOME)
# SITE_URL, if others can reach it. Without CITESTUDY_URL, https comes from `serve --domain`.
PUBLIC_URL = SITE_URL if CONFIGURED_URL or SITE_URL.startswith("https:") else ""
CHECK_PUBLIC_URL = True
_host = urlsplit(SITE_URL).hostname or ""
ALLOWED_HOSTS = [f"[{_host}]" if ":" in _host else _host, "127.0.0.1", "localhost", "[::1]"]
CSRF_TRUSTED_ORIGINS = [SITE_URL]
if CONFIGURED_URL.startswith("https:"):  # A proxy terminates TLS.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^health$"]
    SECURE_SSL_HOST = urlsplit(SITE_URL).netloc
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

MAILERS = environment.get_mailers()
DEFAULT_FROM_EMAIL = environment.get_sender(_host)

# A participant's link is a secret, so no other site gets it. "no-referrer" fails the CSRF check.
SECURE_REFERRER_POLICY = "same-origin"
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ["UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword"]
]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"

# Logins are limited by user name, so that no IP address has to be stored.
AXES_LOCKOUT_PARAMETERS = ["username"]
AXES_CLIENT_IP_CALLABLE = lambda request: None  # noqa: E731
SILENCED_SYSTEM_CHECKS = ["axes.W006", "mail.W001"]  # No IP address is stored; mail is optional.
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=10)
AXES_LOCKOUT_TEMPLATE = "429.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = AXES_VERBOSE = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"redacting": {"()": "studysite.logs.RedactingFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "WARNING"}, "axes": {"level": "ERROR"}},
}
