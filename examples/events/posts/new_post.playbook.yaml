use_case_id: new_post
version: 1.0.0
display_name: New post
description: Decides a post as it is sent. It needs no database and no model.

input_context:
  - {field_name: author, from: author.id}
  - {field_name: joined, field_type: epoch, from: author.created}
  - {field_name: title, from: record.title, required: false}
  - {field_name: text, from: record.text}
  - field_name: links
    from: record.links
    required: false
    fields: [{field_name: url, from: uri}]

history:
  earlier: {of: decisions, same: author, within: 30d}

lists:
  scam_domains: lists/scam_domains.txt

definitions:
  words: join(input.title, input.text)
  scam_link: any(in_domain(links.url, scam_domains))
  # A removal that a reviewer has overturned is no strike.
  strikes: count(earlier where coalesce(earlier.outcome, earlier.label) in ['REMOVE', 'SUSPEND'])

labels:
  - label_id: SUSPEND
    severity: HIGH
    actions: [remove_post, suspend_account]
    notice: Your account is suspended, after {{ strikes + 1 }} removed posts in 30 days.
  - label_id: REMOVE
    severity: MEDIUM
    actions: [remove_post]
  - label_id: HOLD
    severity: LOW
    review: true
  - label_id: PUBLISH
    severity: INFO

decision_logic:
  hard_rules:
    - rule_id: third_strike
      condition: scam_link and strikes >= 2
      outcome: SUSPEND

    - rule_id: scam_link
      condition: scam_link
      outcome: REMOVE
      notice: Your post links to a known scam. This is strike {{ strikes + 1 }} of 3.

    - rule_id: looks_like_spam
      description: Three weaker signs came together.
      condition: >-
        at_least(3, now - input.joined < 1d, count(links) >= 2,
        count_matches(words, '@\w+') >= 5, count(earlier within 10m) >= 3)
      outcome: HOLD

  unmatched: default
  default_label: PUBLISH

tags:
  - {tag_id: spoiler, when: "has_word(words, ['spoiler', 'spoilers'])", actions: [collapse]}
  - {tag_id: download, when: "any(url_path(links.url) matches '(?i)\\.(exe|apk)$')", actions: [warn_on_click]}

guarantees:
  - {guarantee_id: scams_are_never_published, when: scam_link, label: [REMOVE, SUSPEND]}
