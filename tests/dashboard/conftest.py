from browsing import browser, site  # noqa: F401
