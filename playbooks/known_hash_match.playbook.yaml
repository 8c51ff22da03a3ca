use_case_id: known_hash_match
version: 1.0.0
display_name: Known hash match
description: >-
  Acts on an upload that was compared with lists of hashes of known prohibited media. It reads
  only the matcher's results, never the media. Rules decide every exact or near match, so
  none of those is sent to a model.

input_context:
  - field_name: upload_id
    field_type: string
    validation_pattern: '[A-Za-z0-9_-]{1,64}'
    description: The upload to decide.

baseline_catalog_refs:
  - upload_matches@1.0.0
  - upload_scan@1.0.0
  - uploader_record@1.0.0

definitions:
  exact: upload_matches.distance == 0
  # Of 256 bits. Set this to the threshold that your hash's maker recommends.
  near_distance: 31

evidence_request_policy:
  guidance: >-
    You cannot see the media, and must not guess what it shows. This upload has no close match.
    Judge only whether the uploader's record is reason enough for a person to look at it.

labels:
  - label_id: REMOVE_AND_REPORT
    severity: CRITICAL
    description: An exact match with a critical entry. Remove it, preserve it and report it.
  - label_id: REMOVE
    severity: HIGH
    description: An exact match with a standard entry. Remove it and tell the uploader.
  - label_id: NEEDS_REVIEW
    severity: MEDIUM
    review: true
    description: The hashes do not settle it. Hold the upload for a trained reviewer.
  - label_id: NO_ACTION
    severity: INFO
    description: The scan finished and found nothing close.

decision_logic:
  hard_rules:
    # First, and on one query alone, so that no other rule or failed query can hold it up.
    - rule_id: critical_exact_match
      description: The upload is identical to a critical entry.
      condition: exact and upload_matches.severity == 'critical'
      outcome: REMOVE_AND_REPORT
      bypass_llm: true

    # Above the standard match: plain removal must not hide something that may need a report.
    - rule_id: critical_near_match
      description: The upload is close to a critical entry.
      condition: upload_matches.distance <= near_distance and upload_matches.severity == 'critical'
      outcome: NEEDS_REVIEW

    - rule_id: standard_exact_match
      description: The upload is identical to a standard entry.
      condition: exact and upload_matches.severity == 'standard'
      outcome: REMOVE

    # Unrelated images can have close hashes. This also takes an unknown severity or distance.
    - rule_id: other_near_match
      description: The upload is close to some other entry.
      condition: upload_matches.distance <= near_distance or any(upload_matches.distance is null)
      outcome: NEEDS_REVIEW

    # No matches means nothing until the scan has finished.
    - rule_id: not_scanned
      description: There is no finished scan of this upload.
      condition: count(upload_scan) == 0
      outcome: NEEDS_REVIEW

    - rule_id: clean_scan
      description: The scan found nothing close, and the uploader has no recent matches.
      condition: >-
        count(upload_scan) == 1 and none(upload_matches.distance <= near_distance)
        and uploader_record.matched_uploads == 0
      outcome: NO_ACTION

  scoring_guidance:
    - guidance_id: removal_needs_a_match
      description: >-
        Choose NEEDS_REVIEW or NO_ACTION. An uploader's record never justifies removing or
        reporting an upload that did not match.
    - guidance_id: altered_copies
      description: >-
        An upload soon after a matched one may be a copy altered to escape the hash. One match
        many weeks ago is weak evidence.

  default_label: NEEDS_REVIEW

guarantees:
  - guarantee_id: critical_match_is_reported
    when: upload_matches.distance == 0 and upload_matches.severity == 'critical'
    label: REMOVE_AND_REPORT
  - guarantee_id: near_match_is_never_cleared
    when: upload_matches.distance <= near_distance
    label: [REMOVE_AND_REPORT, REMOVE, NEEDS_REVIEW]
