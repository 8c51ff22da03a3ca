"""A result in the shape that Coop's Playbook Agent returns."""

from datetime import datetime
from typing import Any

_CONFIDENCE = {
    "confidenceScore0To1": "score",
    "confidenceScore1To5": "level",
    "cGround": "c_ground",
    "uLlm": "u_llm",
    "alpha": "alpha",
    "evidenceCompleteness": "evidence_completeness",
    "signalStrength": "signal_strength",
    "signalAgreement": "signal_agreement",
    "dataQuality": "data_quality",
    "baseCoverage": "base_coverage",
    "additionalCoverage": "additional_coverage",
}
_OPTIONAL = {"isEdgeCase": "is_edge_case", "additionalOutputs": "additional_outputs"}
# Coop's shape has no place for these, so each is there only if it holds something.
_ADDED = {
    "reviewReasons": "review_reasons",
    "assumedRules": "assumed_rules",
    "tags": "tags",
    "notice": "notice",
}


def to_coop(result: dict[str, Any], stored: bool = False) -> dict[str, Any]:
    """Reshape `Result.to_dict()`. `stored` says whether an audit store has it.

    Coop's shape has no route, so a case for review gains `reviewReasons`, lest it pass as decided.
    """
    verdict, confidence = result["verdict"] or {}, result["confidence"]
    rule = result["hard_rule_triggered"]
    unexplained = f"The hard rule {rule} matched." if rule else "There is no verdict."
    if rule in result.get("assumed_rules", ()):
        unexplained = f"The hard rule {rule} was not evaluated, and counts as matching."
    is_open = (rule is None and result["route"] != "auto") or bool(result.get("assumed_rules"))
    ran_at = datetime.fromisoformat(result["ran_at"]).isoformat(timespec="milliseconds")
    shaped = {
        "playbookId": result["playbook_id"],
        "playbookVersion": result["playbook_version"],
        "verdict": {
            "verdict": result["label"],
            "rationale": verdict.get("rationale", unexplained),
            "confidenceScore": verdict.get("confidence_score", confidence["level"]),
            "uLlm": confidence["u_llm"],
            "queriesExecuted": result["queries_executed"],
            "supportingEvidence": verdict.get("supporting_evidence", []),
            "contradictingEvidence": verdict.get("contradicting_evidence", []),
            "criticalEvidenceMissing": verdict.get("critical_evidence_missing", is_open),
            "hasContradictorySignals": verdict.get("has_contradictory_signals", False),
        }
        # Both are optional in Coop's type, and absent unless the model gave them.
        | {theirs: verdict[ours] for theirs, ours in _OPTIONAL.items() if verdict.get(ours)},
        "confidence": {theirs: confidence[ours] for theirs, ours in _CONFIDENCE.items()},
        "hardRuleTriggered": rule,
        "evidence": [
            {**row, "_catalogId": query}
            for query, rows in result["evidence"].items()
            if isinstance(rows, list)
            for row in rows
        ],
        "queriesExecuted": result["queries_executed"],
        "ranAt": ran_at.replace("+00:00", "Z"),
        "durationMs": round(result["duration_ms"]),
        "sessionId": result["session_id"],
        "artifactTypesStored": ["verdict", "confidence"] if stored else [],
    }
    return shaped | {theirs: result[ours] for theirs, ours in _ADDED.items() if result.get(ours)}
