"""For those who run playbooks in production: the service and the audit trail."""
