now: 2026-06-01T12:00:00Z
input: {comment_id: c1}

tests:
  - name: a plea for subscribers
    evidence:
      comment: [{content: Please SUBSCRIBE to me}]
    expect: {label: SPAM, rule: asks_for_subscribers, route: auto}

  - name: talk of subscribers is no plea
    evidence:
      comment: [{content: She has 20 million subscribers now}]
      earlier_copies: [{copies: 0}]
    expect: {label: NOT_SPAM, rule: none, review_reasons: [no_model]}

  - name: a plug for a channel
    evidence:
      comment: [{content: "Great song, I covered it on my music channel"}]
    expect: {label: SPAM, rule: self_promotion}

  - name: easy money
    evidence:
      comment: [{content: Earn real money online}]
    expect: {label: SPAM, rule: money_offer}

  - name: a link off the site is spam even when the history cannot be fetched
    evidence:
      comment: [{content: "https://prizes.example/win"}]
      author_comments: {error: timed out}
    expect: {label: SPAM, rule: off_site_link, route: auto}

  - name: a link to a video does not excuse the one beside it
    evidence:
      comment: [{content: "https://youtu.be/abc is good, and so is https://prizes.example/win"}]
    expect: {label: SPAM, rule: off_site_link, actions: [hide_comment]}

  - name: a site that only starts like ours
    evidence:
      comment: [{content: "https://youtube.com.prizes.example/watch"}]
    expect: {label: SPAM, rule: off_site_link}

  - name: a plea in styled letters
    evidence:
      comment: [{content: "ｓｕｂｓｃｒｉｂｅ  to mé"}]
    expect: {label: SPAM, rule: asks_for_subscribers}

  - name: begging for likes
    evidence:
      comment: [{content: Like this comment for good luck}]
    expect: {label: SPAM, rule: like_farming}

  - name: the third copy of a long text
    tables:
      comments:
        - comment_id: c1
          posted_at: 2026-06-01 11:00
          content: &chain >-
            Copy this message under ten other videos before midnight, or you will have bad luck
            for seven years.
        - {comment_id: c2, posted_at: 2026-05-30 09:00, content: *chain}
        - {comment_id: c3, posted_at: 2026-05-31 09:00, content: *chain}
    expect: {label: SPAM, rule: copied_text}

  - name: a link to a video from an author who keeps linking elsewhere
    evidence:
      comment: [{content: "https://video.example.com/v2"}]
      author_comments:
        - {content: "https://prizes.example/one"}
        - {content: "https://prizes.example/two"}
    expect: {label: SPAM, rule: repeated_links}

  - name: the model takes a disguised address
    evidence:
      comment: [{content: go to prizes dot example}]
      author_comments: [{content: prizes dot example has it all}]
      earlier_copies: [{copies: 0, authors: 0}]
    replies:
      - verdict: SPAM
        rationale: It spells out an address to get past filters.
        confidence_score: 5
        u_llm: 0.1
        supporting_evidence: ["comment: a disguised address"]
    expect: {label: SPAM, rule: none, route: auto, confidence: {min: 0.75}}

  - name: an id that finds no comment goes to a person, whatever the model says
    evidence: {comment: []}
    replies: [{verdict: NOT_SPAM, rationale: Nothing is wrong., confidence_score: 5, u_llm: 0}]
    expect: {rule: none, route: review}

  - name: a reply with no verdict sends the case to a person
    evidence:
      comment: [{content: go to prizes dot example}]
      earlier_copies: [{copies: 0}]
    replies: [Hard to say., Still hard to say.]
    expect: {label: NOT_SPAM, review_reasons: [no_verdict]}
