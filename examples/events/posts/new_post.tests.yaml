now: 2026-06-01T12:00:00Z
event: post.json

tests:
  - name: a first scam link
    expect: {label: REMOVE, notice: Your post links to a known scam. This is strike 1 of 3.}

  - name: the third strike
    decisions: [{label: REMOVE, ago: 2d, times: 2}]
    expect:
      label: SUSPEND
      actions: [remove_post, suspend_account]
      notice: Your account is suspended, after 3 removed posts in 30 days.

  - name: an old strike and an overturned one do not count
    decisions:
      - {label: REMOVE, ago: 31d}
      - {label: REMOVE, ago: 3d, outcome: PUBLISH}
      - {label: REMOVE, ago: 2d}
    expect: {label: REMOVE, notice: Your post links to a known scam. This is strike 2 of 3.}

  - name: a new account that posts many links, quickly
    input:
      joined: 2026-06-01T11:00:00Z
      links: [{url: 'https://a.example'}, {url: 'https://b.example'}]
    decisions: [{ago: 1m, times: 3}]
    expect: {label: HOLD, route: review}

  - name: two signs are not enough
    input:
      links: [{url: 'https://a.example'}, {url: 'https://b.example'}]
    decisions: [{ago: 1m, times: 3}]
    expect: {label: PUBLISH, route: auto, tags: []}

  - name: tags do not change the label
    input:
      title: Spoilers ahead
      links: [{url: 'https://a.example/game.APK?v=2'}]
    expect: {label: PUBLISH, tags: [spoiler, download], actions: [collapse, warn_on_click]}
