from audit_stores import bundle, connect, fill, location  # noqa: F401
