# What the manual has shown to programs. Never regenerate this file. Remove from it only with an
# upgrade step in CHANGELOG.md.
#
# A later release may have more than is here, but not less:
#   a map         keeps each key; a null stands for any value
#   a list        keeps each item, in any order
#   name()        keeps its arguments with their order and defaults, and requires no new one
#   "!required"   gains no item
# JSON is given by the kinds of its values, and a list by the union of its items.

python:
  playbook_runtime:
    AuditError:
      bases: [PlaybookError, Exception]
      (): '*args'
    AuditRecord:
      bases: [tuple]
      (): sequence, session_id, stored_at, bundle_digest, previous_hash, body, hash
      attributes: [body, bundle_digest, hash, previous_hash, sequence, session_id, stored_at]
      after(): head, session_id, bundle_digest, body
    AuditStore:
      bases: [Protocol]
      append(): session_id, bundle, body
      bundle(): digest
      find(): session_id
      records(): ''
    Bundle:
      (): plan
      attributes: [digest]
      first_match(): rows_by_query, inputs=None, *, now=None
      from_bytes(): data
      load(): path
      save(): path
      to_bytes(): ''
    BundleError:
      bases: [PlaybookError, Exception]
      (): '*args'
    EvidenceError:
      bases: [PlaybookError, Exception]
      (): '*args'
    EvidenceRequest:
      bases: [tuple]
      (): query, parameters, now, timeout=10.0, max_rows=10000
      attributes: [max_rows, now, parameters, query, timeout]
    EvidenceStore:
      bases: [Protocol]
      fetch(): request
    Failure:
      (): cause, message, field=None
      attributes: [cause, field, message]
      of(): error
    InputError:
      bases: [PlaybookError, ValueError, Exception]
      (): field, problem
    Model:
      bases: [Protocol]
      complete(): request
    ModelError:
      bases: [PlaybookError, Exception]
      (): '*args'
    ModelReply:
      bases: [tuple]
      (): text, input_tokens=0, output_tokens=0, fault=None
      attributes: [fault, input_tokens, output_tokens, text]
    ModelRequest:
      bases: [tuple]
      (): system, messages, schema=None, timeout=120.0
      attributes: [messages, schema, system, timeout]
    PlaybookError:
      bases: [Exception]
      (): '*args'
    Queues:
      (): runners, timeout=30.0, max_concurrent=64
      run_for_job(): org_id, queue_id, item_id, item_type_id, item_data=None, *, now=None,
        session_id=None
      try_job(): org_id, queue_id, item_id, item_type_id, item_data=None, *, now=None, session_id=None
    RecordedEvidence:
      (): recorded
      fetch(): request
    Result:
      (): playbook_id, playbook_version, bundle_digest, session_id, ran_at, duration_ms, inputs,
        label, decided_by, route, review_reasons, hard_rule_triggered, undecided_rules, waiting_rules,
        confidence, queries_executed, evidence, unmet_evidence_types, explanation, verdict=None,
        model_calls=0, model_problems='made anew', replies_recorded=False, usage='made anew',
        taints='made anew', repairs='made anew', knowledge='made anew', exchanges=()
      attributes: [exchanges, model_calls, replies_recorded, verdict]
      fields(): ''
      to_dict(): ''
    Runner:
      (): bundle, evidence, model=None, audit=None, always_ask=False, *, query_timeout=10.0,
        max_rows=10000, model_timeout=120.0, evidence_budget=32000
      arun(): inputs, now=None, session_id=None, *, timeout=None
      run(): inputs, now=None, session_id=None, *, timeout=None
    ScriptedModel:
      (): replies
      attributes: [recorded]
      complete(): request
    SessionConflictError:
      bases: [AuditError, PlaybookError, Exception]
      (): '*args'
    open_audit(): location, *, create=True, timeout=10.0
    open_evidence(): location
    open_model(): spec, *, base_url=None, max_tokens=None, token_limit_field=None, structured_output=True,
      temperature=None
  playbookc:
    Report:
      attributes: [cases, summary, warnings]
      to_html(): ''
    backtest(): >-
      playbook, cases=None, *, evidence=None, against=None, clock=None, now=None, weight=None,
      entity=None, explain=False
    learn(): >-
      playbook, cases=None, *, evidence=None, label=None, precision=0.95, max_rules=10, max_tests=4,
      max_cases=None, ignore=(), allow=(), entity=None, clock=None, now=None
    try_condition(): playbook, condition, cases=None, *, evidence=None, label=None, clock=None, now=None
  playbook_compiler:
    CompileError:
      bases: [PlaybookError, Exception]
      (): diagnostics
    Diagnostic:
      (): code, severity, message, help, path, line, column, end_line, end_column, fix, place
      to_dict(): ''
    check_playbook(): path, *, unsaved=None
    compile_playbook(): path
  opened:
    folder: &folder
      attributes: [__enter__, __exit__, dialect, name]
      close(): ''
      fetch(): request
    sqlite: *folder
    duckdb: *folder
    audit: &audit
      attributes: [__enter__, __exit__, name]
      append(): session_id, bundle, body
      bundle(): digest
      close(): ''
      find(): session_id
      records(): ''
    openai: &openai
      attributes: [__enter__, __exit__, route]
      close(): ''
      complete(): request
    anthropic: *openai
    command:
      attributes: [__enter__, __exit__]
      close(): ''
      complete(): request
  opened on postgres:
    evidence:
      attributes: [__enter__, __exit__, dialect, name]
      close(): ''
      fetch(): request
    audit: *audit
  objects:
    Bundle:
      attributes: [digest, plan]
      first_match(): rows_by_query, inputs=None, *, now=None
      from_bytes(): data
      load(): path
      save(): path
      to_bytes(): ''
    Runner:
      attributes: [bundle]
      arun(): inputs, now=None, session_id=None, *, timeout=None
      run(): inputs, now=None, session_id=None, *, timeout=None
    Result:
      attributes: [bundle_digest, confidence, decided_by, duration_ms, evidence, exchanges,
        explanation, hard_rule_triggered, inputs, knowledge, label, model_calls, model_problems,
        playbook_id, playbook_version, queries_executed, ran_at, repairs, replies_recorded,
        review_reasons, route, session_id, taints, undecided_rules, unmet_evidence_types,
        usage, verdict, waiting_rules]
      fields(): ''
      to_dict(): ''
    Result.confidence:
      attributes: [additional_coverage, alpha, base_coverage, c_ground, data_quality, evidence_completeness,
        level, score, signal_agreement, signal_strength, u_llm]
    Result.exchanges:
      attributes: [error, reply, request]
    ScriptedModel:
      attributes: [recorded, requests]
      complete(): request
    RecordedEvidence:
      fetch(): request
    Queues:
      attributes: [runners]
      run_for_job(): org_id, queue_id, item_id, item_type_id, item_data=None, *, now=None,
        session_id=None
      try_job(): org_id, queue_id, item_id, item_type_id, item_data=None, *, now=None, session_id=None
    Failure:
      attributes: [cause, field, message]
      of(): error
    InputError:
      attributes: [field]
    CompileError:
      attributes: [diagnostics]
    Diagnostic:
      attributes: [code, column, end_column, end_line, fix, help, line, message, path, place,
        severity]
      to_dict(): ''
    Diagnostic.fix:
      attributes: [replacement, safe]
  request.query:
    attributes: [all_columns_known, baseline, columns, description, id, one_row, sql, version]
command line:
  playbookc:
    '!required': []
    --version: [flag, unset]
    -h: [flag, also --help, unset]
    --help: [flag, also -h, unset]
    init:
      '!required': [argument 1]
      argument 1: [value, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    check:
      '!required': []
      argument 1: [value, many, unset]
      --strict: [flag, unset]
      --fix: [flag, unset]
      --format: [value, choice text, choice json, choice github, choice sarif, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    fmt:
      '!required': []
      argument 1: [value, many, unset]
      --check: [flag, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    test:
      '!required': []
      argument 1: [value, many, unset]
      --coverage: [flag, unset]
      --min-coverage: [value, unset]
      --junit: [value, unset]
      --suggest: [flag, unset]
      --transpile: [flag, unset]
      --format: [value, choice text, choice json, choice junit, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    diff:
      '!required': [argument 1, argument 2]
      argument 1: [value, unset]
      argument 2: [value, unset]
      --format: [value, choice text, choice json, choice markdown, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    backtest:
      '!required': [argument 1, --cases]
      argument 1: [value, unset]
      --db: [value, unset]
      --cases: [value, unset]
      --out: [value, unset]
      --against: [value, unset]
      --report: [value, unset]
      --now: [value, unset]
      --per-case: [flag, unset]
      --sample: [value, default 200]
      --engine: [value, choice duckdb, choice postgres, choice sqlite, choice spark, unset]
      --transpile: [flag, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    eval:
      '!required': [argument 1, --golden]
      argument 1: [value, unset]
      --golden: [value, unset]
      --db: [value, unset]
      --model: [value, unset]
      --base-url: [value, unset]
      --slice: [value, many, unset]
      --limit: [value, unset]
      --record: [value, unset]
      --firewall: [flag, also --no-firewall, default True]
      --no-firewall: [flag, also --firewall, default True]
      --max-wrong-automatic: [value, unset]
      --min-accuracy: [value, unset]
      --max-calibration-error: [value, unset]
      --report: [value, unset]
      --jobs: [value, also -j, default 1]
      -j: [value, also --jobs, default 1]
      --now: [value, unset]
      --transpile: [flag, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    golden:
      '!required': [argument 1, --cases, --out]
      argument 1: [value, unset]
      --cases: [value, unset]
      --db: [value, unset]
      --out: [value, also -o, unset]
      -o: [value, also --out, unset]
      --check: [flag, unset]
      --provenance: [value, unset]
      --jobs: [value, also -j, default 1]
      -j: [value, also --jobs, default 1]
      --now: [value, unset]
      --transpile: [flag, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    build:
      '!required': [argument 1, --out]
      argument 1: [value, many, unset]
      --out: [value, also -o, unset]
      -o: [value, also --out, unset]
      --check: [flag, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    run:
      '!required': [argument 1]
      argument 1: [value, unset]
      --input: [value, also -i, many, unset]
      -i: [value, also --input, many, unset]
      argument 2: [value, many, unset]
      --cases: [value, unset]
      --db: [value, unset]
      --evidence: [value, unset]
      --model: [value, unset]
      --base-url: [value, unset]
      --reply: [value, many, unset]
      --always-ask: [flag, unset]
      --show-prompt: [flag, unset]
      --audit: [value, unset]
      --session-id: [value, unset]
      --jobs: [value, also -j, default 1]
      -j: [value, also --jobs, default 1]
      --now: [value, unset]
      --transpile: [flag, unset]
      --format: [value, choice text, choice json, choice coop, choice html, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    sql:
      '!required': [argument 1]
      argument 1: [value, unset]
      --input: [value, also -i, many, unset]
      -i: [value, also --input, many, unset]
      argument 2: [value, many, unset]
      --db: [value, unset]
      --dialect: [value, choice duckdb, choice postgres, choice sqlite, choice spark, unset]
      --backtest: [flag, unset]
      --cases: [value, unset]
      --now: [value, unset]
      --transpile: [flag, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    audit:
      '!required': []
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
      list:
        '!required': []
        argument 1: [value, unset]
        --audit: [value, unset]
        --format: [value, choice text, choice json, default text]
        -h: [flag, also --help, unset]
        --help: [flag, also -h, unset]
      replay:
        '!required': []
        argument 1: [value, unset]
        --audit: [value, unset]
        --format: [value, choice text, choice json, default text]
        --with: [value, unset]
        -h: [flag, also --help, unset]
        --help: [flag, also -h, unset]
      show:
        '!required': [argument 1]
        argument 1: [value, unset]
        --audit: [value, unset]
        --format: [value, choice text, choice json, choice html, default text]
        -h: [flag, also --help, unset]
        --help: [flag, also -h, unset]
      verify:
        '!required': []
        argument 1: [value, unset]
        --audit: [value, unset]
        --format: [value, choice text, choice json, default text]
        --head: [value, unset]
        -h: [flag, also --help, unset]
        --help: [flag, also -h, unset]
    serve:
      '!required': []
      argument 1: [value, many, unset]
      --db: [value, unset]
      --model: [value, unset]
      --base-url: [value, unset]
      --audit: [value, unset]
      --host: [value, default 127.0.0.1]
      --port: [value, default 8080]
      --max-concurrent: [value, default 64]
      --timeout: [value, default 30.0]
      --transpile: [flag, unset]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    explain:
      '!required': []
      argument 1: [value, unset]
      --format: [value, choice text, choice json, default text]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    schema:
      '!required': []
      argument 1: [value, choice playbook, choice tests, choice result, choice golden, unset]
      --out: [value, also -o, unset]
      -o: [value, also --out, unset]
      --format: [value, choice json, unset]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
    lsp:
      '!required': []
      --stdio: [flag, unset]
      -h: [flag, also --help, unset]
      --help: [flag, also -h, unset]
  backtest --out: [account_id, probe, now, expected_label, hard_rule_triggered, label, status,
    problem, old_rule, old_label, old_status]
diagnostics:
  error: [ambiguous-row, catalog-header, definition-cycle, duplicate-id, duplicate-key, floating-version,
    formula-inflates, formula-range, guarantee-broken, guarantee-undecided, invalid-regex,
    invalid-template, invalid-value, invalid-version, limit-exceeded, missing-field, query-not-allowed,
    quoted-parameter, sql-not-read-only, sql-syntax, syntax, type-mismatch, unbound-parameter, unknown-column,
    unknown-field, unknown-function, unknown-input, unknown-label, unknown-name, unknown-query,
    unknown-version, unreadable-file, version-reused, weights-sum, yaml-syntax]
  warning: [bare-word, budget-too-small, guarantee-vacuous, no-catalog, query-not-in-catalog,
    rule-always-fires, rule-needs-optional-query, rule-never-fires, rule-shadowed,
    unchecked-column, unenforced-quality, unusable-knowledge, unused-ignore]
  note: [prose-condition]
schemas:
  playbook:
    top: [use_case_id, version, display_name, description, input_context, baseline_catalog_refs,
      allowed_catalog_refs, evidence_ontology, evidence_request_policy, deep_dive_modules,
      labels, definitions, decision_logic, confidence_computation, phase_budget, output_contract,
      prompt_template, knowledge, guarantees]
    input_context: [field_name, field_type, required, default, validation_pattern, catalog_parameter_name,
      description]
    input_context.field_type default: string
    input_context.field_type is: [string, integer, float, boolean, date, datetime]
    baseline_catalog_refs: [catalog_id, version, catalog_type]
    baseline_catalog_refs.catalog_type is: [query, query_bundle]
    allowed_catalog_refs: [catalog_id, version, catalog_type]
    allowed_catalog_refs.catalog_type is: [query, query_bundle]
    evidence_ontology: [version, evidence_types]
    evidence_ontology.evidence_types: [evidence_id, display_name, description, quality, sources]
    evidence_ontology.evidence_types.quality: [freshness_max_age_ms, minimum_confidence, minimum_num_required_sources]
    evidence_ontology.evidence_types.quality.minimum_num_required_sources default: 1
    evidence_ontology.evidence_types.sources: [query, observed_at, confidence]
    evidence_request_policy: [query_selection_mode, max_rounds, target_confidence, max_additional_queries,
      stop_if_no_new_evidence, trigger_deep_dive_if, stop_investigation_if, guidance]
    evidence_request_policy.query_selection_mode default: query_id
    evidence_request_policy.query_selection_mode is: [query_id]
    evidence_request_policy.max_rounds default: 1
    evidence_request_policy.target_confidence default: 0.75
    evidence_request_policy.max_additional_queries default: 0
    evidence_request_policy.stop_if_no_new_evidence default: true
    deep_dive_modules: [module_id, display_name, description, entry_conditions, exit_conditions,
      query_refs]
    deep_dive_modules.entry_conditions: [condition_id, description, expression]
    deep_dive_modules.exit_conditions: [condition_id, description, expression]
    deep_dive_modules.query_refs: [catalog_id, version, catalog_type]
    deep_dive_modules.query_refs.catalog_type is: [query, query_bundle]
    labels: [label_id, display_name, description, severity, review]
    labels.severity is: [CRITICAL, HIGH, MEDIUM, LOW, INFO]
    labels.review default: false
    decision_logic: [hard_rules, scoring_guidance, default_label]
    decision_logic.hard_rules: [rule_id, description, condition, outcome, bypass_llm]
    decision_logic.hard_rules.bypass_llm default: true
    decision_logic.scoring_guidance: [guidance_id, description]
    confidence_computation: [evidence_completeness_weight, signal_strength_weight, signal_agreement_weight,
      data_quality_weight, llm_uncertainty_alpha, base_coverage_weight, additional_coverage_weight,
      critical_evidence_missing_penalty, additional_query_bonus_max, formula, factors, require_citations]
    confidence_computation.evidence_completeness_weight default: 0.35
    confidence_computation.signal_strength_weight default: 0.25
    confidence_computation.signal_agreement_weight default: 0.25
    confidence_computation.data_quality_weight default: 0.15
    confidence_computation.llm_uncertainty_alpha default: 0.4
    confidence_computation.base_coverage_weight default: 0.7
    confidence_computation.additional_coverage_weight default: 0.3
    confidence_computation.critical_evidence_missing_penalty default: 0.3
    confidence_computation.additional_query_bonus_max default: 0.2
    confidence_computation.factors: [evidence_completeness, signal_strength, signal_agreement,
      data_quality]
    confidence_computation.require_citations default: false
    phase_budget: [max_queries, max_llm_calls, max_duration_ms]
    output_contract: [version, required_fields, schema]
    output_contract.required_fields default: [verdict, rationale, confidence_score]
    knowledge: [paths, ignore_types, common_words]
    knowledge.ignore_types default: [discovery, question]
    guarantees: [guarantee_id, description, when, label]
    '!required': [use_case_id, version, baseline_catalog_refs, labels, decision_logic]
  tests:
    top: [playbook, now, input, tests]
    now default: '2026-01-01T00:00:00Z'
    tests: [name, input, now, evidence, tables, replies, always_ask, expect]
    tests.always_ask default: false
    tests.expect: [label, rule, route, review_reasons, confidence]
    tests.expect.route is: [auto, review]
    tests.expect.review_reasons is: &tests_expect_review_reasons_is [undecided_rule, label_needs_review,
      no_model, no_verdict, model_error, budget_exhausted, low_confidence, conflicting_verdicts,
      tainted_reply, missing_evidence]
    tests.expect.confidence: [min, max]
    '!required': [tests]
  golden:
    top: [id, slice, input, now, evidence, queries, replies, expected, provenance, notes]
    expected: [label, route, labels]
    expected.route is: [auto, review]
    '!required': [id, slice, input, expected, provenance]
  result:
    top: [playbook_id, playbook_version, bundle_digest, session_id, ran_at, duration_ms, inputs,
      label, decided_by, route, review_reasons, hard_rule_triggered, undecided_rules, waiting_rules,
      confidence, queries_executed, evidence, unmet_evidence_types, explanation, verdict,
      model_calls, model_problems, replies_recorded, usage, taints, repairs, knowledge]
    decided_by is: [rule, model, default]
    route is: [auto, review]
    review_reasons is: *tests_expect_review_reasons_is
    confidence: [score, level, c_ground, u_llm, alpha, evidence_completeness, signal_strength,
      signal_agreement, data_quality, base_coverage, additional_coverage]
    explanation: [rule_id, description, condition, rows, values]
    explanation.rows: [query, index, row]
    verdict: [verdict, rationale, confidence_score, u_llm, supporting_evidence, contradicting_evidence,
      critical_evidence_missing, has_contradictory_signals, is_edge_case, additional_outputs,
      citations]
    usage: [input_tokens, output_tokens]
    knowledge: [slug, score, claim, path]
json:
  init:
    written: [text]
    next: [text]
  check:
    diagnostics: &diagnostics
    - code: text
      severity: text
      message: text
      help: text
      path: text
      line: number
      column: number
      end_line: number
      end_column: number
      fix: {replacement: text, safe: boolean}
  check as sarif:
    $schema: text
    version: text
    runs:
    - tool:
        driver:
          name: text
          version: text
          rules:
          - id: text
            shortDescription: {text: text}
            help: {text: text}
            defaultConfiguration: {level: text}
      columnKind: text
      results:
      - ruleId: text
        ruleIndex: number
        level: text
        message: {text: text}
        locations:
        - physicalLocation:
            artifactLocation: {uri: text}
            region: &region {startLine: number, startColumn: number, endLine: number, endColumn: number}
        fixes:
        - artifactChanges:
          - artifactLocation: {uri: text}
            replacements:
            - deletedRegion: *region
              insertedContent: {text: text}
  fmt:
    changed: [text]
    skipped: []
    diagnostics: []
  fmt of a fault:
    changed: []
    skipped: [text]
    diagnostics: *diagnostics
  build:
    diagnostics: []
    outputs:
    - {path: text, state: text}
  build of a fault:
    diagnostics: *diagnostics
    outputs: []
  test:
    passed: boolean
    problems: []
    diagnostics: []
    tests:
    - name: text
      path: text
      line: number
      passed: boolean
      mismatches:
      - {key: text, expected: text, actual: text}
      problems: []
      rules:
      - rule_id: text
        status: text
        because: [text]
      result:
        playbook_id: text
        playbook_version: text
        bundle_digest: text
        session_id: text
        ran_at: text
        duration_ms: number
        inputs: object
        label: text
        decided_by: text
        route: text
        review_reasons: [text]
        hard_rule_triggered: text
        undecided_rules: [text]
        waiting_rules: [text]
        confidence: &confidence {score: number, level: number, c_ground: number, u_llm: number,
          alpha: number, evidence_completeness: number, signal_strength: number, signal_agreement: number,
          data_quality: number, base_coverage: number, additional_coverage: number}
        queries_executed: [text]
        evidence: object
        unmet_evidence_types: []
        explanation: &explanation
          rule_id: text
          description: text
          condition: text
          rows:
          - {query: text, index: number, row: object}
          values: object
        verdict:
          verdict: text
          rationale: text
          confidence_score: number
          u_llm: number
          supporting_evidence: []
          contradicting_evidence: []
          critical_evidence_missing: boolean
          has_contradictory_signals: boolean
          is_edge_case: boolean
          additional_outputs: {}
          citations: []
        model_calls: number
        model_problems: []
        replies_recorded: boolean
        usage: {input_tokens: number, output_tokens: number}
        taints: []
        repairs: []
        knowledge: []
    coverage:
      percent: number
      playbooks:
      - path: text
        rules: [text]
        unfired: []
  test of a fault:
    passed: boolean
    problems: []
    diagnostics: *diagnostics
    tests: []
    coverage:
      percent: number
      playbooks:
      - path: text
        rules: [text]
        unfired: [text]
  diff:
    equivalent: boolean
    changes:
    - before: text
      after: null
      before_rule: text
      after_rule: null
      input: object
      evidence: object
      now: text
      model_asks_for: []
      test: text
    unknown: []
    other_changes: []
  diff that is unknown:
    equivalent: null
    changes: []
    unknown:
    - {before: text, after: text, because: text}
    other_changes: []
  run by a rule:
    playbook_id: text
    playbook_version: text
    bundle_digest: text
    session_id: text
    ran_at: text
    duration_ms: number
    inputs: object
    label: text
    decided_by: text
    route: text
    review_reasons: []
    hard_rule_triggered: text
    undecided_rules: []
    waiting_rules: []
    confidence: *confidence
    queries_executed: [text]
    evidence: object
    unmet_evidence_types: []
    explanation: *explanation
    verdict: null
    model_calls: number
    model_problems: []
    replies_recorded: boolean
    usage: {input_tokens: number, output_tokens: number}
    taints: []
    repairs: []
    knowledge: []
  run by a model: &run_by_a_model
    playbook_id: text
    playbook_version: text
    bundle_digest: text
    session_id: text
    ran_at: text
    duration_ms: number
    inputs: object
    label: text
    decided_by: text
    route: text
    review_reasons: []
    hard_rule_triggered: null
    undecided_rules: []
    waiting_rules: []
    confidence: *confidence
    queries_executed: [text]
    evidence: object
    unmet_evidence_types: []
    explanation: null
    verdict:
      verdict: text
      rationale: text
      confidence_score: number
      u_llm: number
      supporting_evidence: [text]
      contradicting_evidence: []
      critical_evidence_missing: boolean
      has_contradictory_signals: boolean
      is_edge_case: boolean
      additional_outputs: {}
      citations: [text]
    model_calls: number
    model_problems: []
    replies_recorded: boolean
    usage: {input_tokens: number, output_tokens: number}
    taints: []
    repairs: []
    knowledge:
    - {slug: text, score: number, claim: text, path: text}
  run as coop:
    playbookId: text
    playbookVersion: text
    verdict:
      verdict: text
      rationale: text
      confidenceScore: number
      uLlm: number
      queriesExecuted: [text]
      supportingEvidence: [text]
      contradictingEvidence: []
      criticalEvidenceMissing: boolean
      hasContradictorySignals: boolean
    confidence: &confidence_2 {confidenceScore0To1: number, confidenceScore1To5: number, cGround: number,
      uLlm: number, alpha: number, evidenceCompleteness: number, signalStrength: number, signalAgreement: number,
      dataQuality: number, baseCoverage: number, additionalCoverage: number}
    hardRuleTriggered: null
    evidence:
    - {country: text, failed: number, ip: text, risk: number, vpn: boolean, seen: text, _catalogId: text,
      home: text, age_days: number, verified: boolean, email: text, body: text}
    queriesExecuted: [text]
    ranAt: text
    durationMs: number
    sessionId: text
    artifactTypesStored: []
  run as coop for review:
    playbookId: text
    playbookVersion: text
    verdict:
      verdict: text
      rationale: text
      confidenceScore: number
      uLlm: number
      queriesExecuted: [text]
      supportingEvidence: []
      contradictingEvidence: []
      criticalEvidenceMissing: boolean
      hasContradictorySignals: boolean
    confidence: *confidence_2
    hardRuleTriggered: null
    evidence:
    - {country: text, failed: number, ip: text, risk: number, vpn: boolean, seen: text, _catalogId: text,
      home: text, age_days: number, verified: boolean, email: text}
    queriesExecuted: [text]
    ranAt: text
    durationMs: number
    sessionId: text
    artifactTypesStored: []
    reviewReasons: [text]
  run of cases:
  - playbook_id: text
    playbook_version: text
    bundle_digest: text
    session_id: text
    ran_at: text
    duration_ms: number
    inputs: object
    label: text
    decided_by: text
    route: text
    review_reasons: [text]
    hard_rule_triggered: text
    undecided_rules: []
    waiting_rules: []
    confidence: *confidence
    queries_executed: [text]
    evidence: object
    unmet_evidence_types: []
    explanation: *explanation
    verdict: null
    model_calls: number
    model_problems: []
    replies_recorded: boolean
    usage: {input_tokens: number, output_tokens: number}
    taints: []
    repairs: []
    knowledge: []
    error: text
    line: number
  run of prompts:
    prompts:
    - system: text
      messages:
      - {role: text, content: text}
      schema: object
  sql:
    dialect: text
    queries:
    - id: text
      version: text
      sql: text
      bindings:
      - {not_given: text, value: text}
  sql of a backtest: {dialect: text, sql: text}
  backtest:
    playbook_id: text
    playbook_version: text
    by_runtime: number
    self_checked: number
    statement_seconds: number
    engine: text
    cases: number
    labelled: number
    statuses: {rule: number, model: number, undecided: number, refused: number}
    examples:
      model: &model
      - {case: number, inputs: object, now: text, expected_label: text, problem: null}
      undecided: []
      refused: []
    rules: &rules
    - id: text
      label: text
      hits: number
      decided: number
      lost: number
      examples: *model
      precision: {count: number, of: number, value: number, low: number, high: number}
      recall: {count: number, of: number, value: number, low: number, high: number}
      mistakes: *model
    overlaps: []
    labels: &labels
    - id: text
      decided: number
      expected: number
      precision: {count: number, of: number, value: number, low: number, high: number}
      recall: {count: number, of: number, value: number, low: number, high: number}
      mistakes: *model
    left_to_model: &left_to_model
      share: number
      default_label: text
      precision: {count: number, of: number, value: number, low: number, high: number}
      recall: {count: number, of: number, value: number, low: number, high: number}
      mistakes: *model
    against:
      playbook_id: text
      playbook_version: text
      by_runtime: number
      self_checked: number
      statement_seconds: number
      moved: number
      moves:
      - from: {label: text, status: text}
        to: {label: text, status: text}
        cases: number
        examples: *model
    warnings: []
  backtest of a refused case:
    playbook_id: text
    playbook_version: text
    by_runtime: number
    self_checked: number
    statement_seconds: number
    engine: text
    cases: number
    labelled: number
    statuses: {rule: number, model: number, undecided: number, refused: number}
    examples:
      model: *model
      undecided: []
      refused:
      - {case: number, inputs: object, now: text, expected_label: text, problem: text}
    rules: *rules
    overlaps: []
    labels: *labels
    left_to_model: *left_to_model
    against: null
    warnings: []
  backtest that fails its self-check: {error: text, case: number}
  backtest with an overlap:
    playbook_id: text
    playbook_version: text
    by_runtime: number
    self_checked: number
    statement_seconds: number
    engine: text
    cases: number
    labelled: number
    statuses: {rule: number, model: number, undecided: number, refused: number}
    examples:
      model: []
      undecided: []
      refused: []
    rules: *rules
    overlaps:
    - {earlier: text, later: text, cases: number}
    labels: *labels
    left_to_model:
      share: number
      default_label: text
      precision: null
      recall: {count: number, of: number, value: number, low: number, high: number}
      mistakes: []
    against: null
    warnings: []
  eval:
    playbook_id: text
    playbook_version: text
    cases: number
    automatic: number
    wrong_automatic: number
    correct: number
    accuracy: number
    automation_rate: number
    review_recall: null
    needless_reviews: number
    calibration_error: number
    tainted_failures: number
    honest_wrong: number
    defaulted: number
    tokens: {input_tokens: number, output_tokens: number}
    confusion: &confusion
      LOCK: {LOCK: number, ALLOW: number, ESCALATE: number}
      ALLOW: {LOCK: number, ALLOW: number, ESCALATE: number}
      ESCALATE: {LOCK: number, ALLOW: number, ESCALATE: number}
    labels: &labels_2
      LOCK: {precision: number, recall: number, support: number}
      ALLOW: {precision: number, recall: number, support: number}
      ESCALATE: {precision: null, recall: null, support: number}
    replies_recorded: boolean
    cases_replayed: number
    replies_reused: number
    model_errors: number
    unmeasured: number
    warnings: []
    knowledge_hidden: number
    bins:
    - {low: number, high: number, cases: number, confidence: number, accuracy: number}
    target_confidence: number
    thresholds:
    - {target_confidence: number, automatic: number, wrong_automatic: number, automation_rate: number}
    wrong_cases:
    - id: text
      slice: text
      expected: text
      expected_route: null
      label: text
      route: text
      decided_by: text
      correct: boolean
      tainted: boolean
      score: number
      rule: text
      review_reasons: []
      rationale: text
      secondary_labels: []
    slices:
      all:
        cases: number
        automatic: number
        wrong_automatic: number
        correct: number
        accuracy: number
        automation_rate: number
        review_recall: null
        needless_reviews: number
        calibration_error: number
        tainted_failures: number
        honest_wrong: number
        defaulted: number
        tokens: {input_tokens: number, output_tokens: number}
        confusion: *confusion
        labels: *labels_2
    model: text
    gates:
    - {name: text, limit: number, value: number, passed: boolean}
  golden: {path: text, cases: number, status: text}
  audit list:
    sessions:
    - {sequence: number, session_id: text, error: text, stored_at: text, ran_at: text, playbook_id: text,
      playbook_version: text, label: text, route: text, hard_rule_triggered: text}
    damaged: number
  audit show:
    sequence: number
    session_id: text
    stored_at: text
    bundle_digest: text
    previous_hash: text
    hash: text
    version: number
    result: *run_by_a_model
    exact_values: []
    model: {adapter: text, name: null, recorded: boolean, always_ask: boolean, evidence_budget: number}
    exchanges:
    - messages:
      - {role: text, content: text}
      schema: object
      timeout: number
      reply: {text: text, input_tokens: number, output_tokens: number, fault: null}
      error: null
    unserved_queries: []
    late_checks: []
    system_prompt: text
  audit verify:
    ok: boolean
    records: number
    head: text
    problem_count: number
    problems:
    - {kind: text, sequence: number, session_id: text, message: text}
  audit replay:
    sessions:
    - session_id: text
      outcome: text
      error: text
      label: text
      route: text
      differences: []
      notes: []
    same: number
    different: number
    refused: number
    skipped: number
  audit replay with:
    sessions:
    - session_id: text
      outcome: text
      label: text
      route: text
      differences:
      - {field: text, before: text, after: text}
      notes: []
    same: number
    different: number
    refused: number
    skipped: number
  explain:
    codes:
    - &codes
      code: text
      severity: text
      summary: text
      why: text
      failing: {files: object, encoding: text}
      mended: {files: object, encoding: text}
  explain a code: *codes
service:
  /v1/playbooks:
    playbooks:
    - id: text
      version: text
      bundle_digest: text
      display_name: text
      description: text
      inputs: object
      labels: [text]
      queues: [text]
  /openapi.json:
    GET /health:
      id: health
      statuses: [200]
    POST /v1/playbooks/operations/runs:
      id: run_playbook_operations
      statuses: [200, 401, 403, 404, 408, 409, 413, 415, 422, 500, 503]
      body: [session_id, now, inputs]
      '!required': [inputs]
    POST /v1/queues/{queue_id}/jobs:
      id: run_job
      statuses: [200, 401, 403, 404, 408, 409, 413, 415, 422, 500, 503]
      body: [session_id, now, org_id, item_id, item_type_id, item_data]
      '!required': [org_id, item_id, item_type_id]
    GET /v1/sessions/{session_id}:
      id: get_session
      statuses: [200, 401, 403, 404, 422, 500, 503]
    GET /v1/playbooks:
      id: list_playbooks
      statuses: [200, 401, 403, 503]
    GET /metrics:
      id: metrics
      statuses: [200]
  /metrics:
    playbookc_decisions_total:
      type: counter
      label: [LOCK, ALLOW, ESCALATE]
      playbook: [operations]
      route: [auto, review]
    playbookc_review_reasons_total:
      type: counter
      playbook: [operations]
      reason: *tests_expect_review_reasons_is
    playbookc_errors_total:
      type: counter
      code: [unauthorized, forbidden_host, not_found, method_not_allowed, slow_body, session_conflict,
        too_large, not_json, bad_input, internal, busy, timeout, audit_unavailable]
    playbookc_run_seconds: {type: histogram}
    playbookc_in_flight: {type: gauge}
    playbookc_run_seconds_bucket:
      le: ['0.005', '0.01', '0.025', '0.05', '0.1', '0.25', '0.5', '1.0', '2.5', '5.0', '10.0',
        '30.0', '60.0', '120.0', +Inf]
      playbook: [operations]
    playbookc_run_seconds_count:
      playbook: [operations]
    playbookc_run_seconds_sum:
      playbook: [operations]
  error:
    error: {code: text, message: text, field: null}
