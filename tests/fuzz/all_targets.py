"""Each fuzz target, by the name that `make fuzz` gives it."""

from fuzz import event_targets, targets

TARGETS = {
    "conditions": targets.Conditions,
    "documents": targets.Documents,
    "catalog": targets.Catalog,
    "replies": targets.Replies,
    "bundles": targets.Bundles,
    "new_syntax": targets.NewSyntax,
    "lists": targets.Lists,
    "imports": targets.Imports,
    "dumps": targets.Dumps,
    "events": event_targets.Events,
    "paths": event_targets.Paths,
    "notices": event_targets.Notices,
    "event_rules": event_targets.EventRules,
    "histories": event_targets.Histories,
}
