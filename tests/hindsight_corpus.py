"""A small shop, and queries over it that do and do not see the future."""

import random
from datetime import UTC, datetime, timedelta

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
START = datetime(2026, 1, 5)
COLUMNS = {
    "payments": "payment_id TEXT, card TEXT, shop TEXT, amount INTEGER, paid_at TIMESTAMP, "
    "paid_day DATE, settled_at TIMESTAMP, refunded_at TIMESTAMP, refund_amount INTEGER, "
    "is_fraud INTEGER, status TEXT",
    "chargebacks": "payment_id TEXT, card TEXT, shop TEXT, paid_at TIMESTAMP, "
    "reported_at TIMESTAMP",
    "claims": "card TEXT, paid_at TIMESTAMP, bank_ts TIMESTAMP",
    "cards": "card TEXT, country TEXT, born_on DATE, created_at TIMESTAMP, "
    "last_login_at TIMESTAMP, updated_at TIMESTAMP, expires_at TIMESTAMP, banned_at TIMESTAMP",
    "countries": "country TEXT, risk INTEGER",
    "logins": "card TEXT, device TEXT, ts TIMESTAMP",
    "blocks": "card TEXT, blocked_on DATE",
    "holds": "card TEXT, held_at TIMESTAMP",
    "scores": "card TEXT, score INTEGER, updated_at TIMESTAMP",
    "tiers": "card TEXT, tier INTEGER, valid_from TIMESTAMP, valid_to TIMESTAMP",
    "clicks": "card TEXT, clicked_ms BIGINT",
    "notes": "card TEXT, written TEXT",
}
VIEWS = {
    "card_totals": "SELECT card, count(*) AS n FROM chargebacks GROUP BY card",
    "bad_cards": "SELECT card, n FROM card_totals WHERE n > 0",
    "known_chargebacks": "SELECT card, reported_at AS known FROM chargebacks",
}


def shop(size=48):
    """Return the rows of each table. A fifth of the payments are fraud, reported ten days later."""
    chance, rows = random.Random(1), {name: [] for name in COLUMNS}
    rows["countries"] = [("DE", 1), ("US", 2)]
    for n in range(size):
        card, at = f"c{n // 2}", START + n // 2 * DAY + (9 + n % 2 * 4) * HOUR
        at += timedelta(seconds=chance.randrange(3000))
        payment, store, is_fraud = f"p{n}", f"s{n % 3}", n // 2 % 5 == 0
        refund = (at + 3 * DAY, 5 + n) if n % 6 == 0 else (None, 0)
        own = (payment, card, store, chance.randrange(9, 99), at, at.date(), at + 2 * DAY)
        status = "refunded" if refund[0] else "paid"
        rows["payments"].append((*own, *refund, int(is_fraud), status))
        if is_fraud:
            rows["chargebacks"].append((payment, card, store, at, at + 10 * DAY))
            rows["claims"].append((card, at - DAY, at + 9 * DAY))
        for hours in (-30, -2, 1, 50):
            then = at + hours * HOUR
            rows["logins"].append((card, f"d{chance.randrange(9)}", then))
            rows["scores"].append((card, chance.randrange(1000), then))
            rows["clicks"].append((card, int(then.replace(tzinfo=UTC).timestamp()) * 1000))
            rows["notes"].append((card, f"{then:%Y-%m-%d %H:%M:%S}"))
        if n % 2 == 0:
            life = (at - 90 * DAY, at + 20 * DAY, at + 21 * DAY, at + 400 * DAY)
            born, banned = (at - 9000 * DAY).date(), at + 12 * DAY if is_fraud else None
            rows["cards"].append((card, chance.choice(["DE", "US"]), born, *life, banned))
            rows["tiers"].append((card, 1, at - 90 * DAY, at + 5 * DAY))
            rows["tiers"].append((card, 2, at + 5 * DAY, at + 900 * DAY))
        if n % 10 == 0:
            rows["blocks"].append((card, at.date()))
            rows["holds"].append((card, at.replace(hour=0, minute=0, second=0)))
    return rows


def count(rest):
    return f"SELECT count(*) AS n FROM {rest}"


MINE = "WHERE card = :card"
WEEK_AGO = ":now - INTERVAL '7' DAY"
ROWS = None  # the very rows are tainted

# The SQL, the column that shows its leak, and the columns that are tainted.
LEAKING = {
    "unbounded": (count(f"logins {MINE}"), "ts", ["n"]),
    "only_a_start": (count(f"logins {MINE} AND ts > {WEEK_AGO}"), "ts", ["n"]),
    "late_report": (count(f"chargebacks {MINE} AND paid_at < :now"), "reported_at", ["n"]),
    "late_report_by_shop": (
        count(f"chargebacks WHERE shop = :shop AND paid_at < {WEEK_AGO}"), "reported_at", ["n"]),
    "late_rows": (
        f"SELECT payment_id FROM chargebacks {MINE} AND paid_at < :now", "reported_at", ROWS),
    "late_by_any_name": (count(f"claims {MINE} AND paid_at < :now"), "bank_ts", ["n"]),
    "joined": (
        count("logins l JOIN chargebacks c ON c.card = l.card WHERE l.card = :card AND ts < :now"),
        "reported_at", ["n"]),
    "left_joined": (
        "SELECT count(DISTINCT l.ts) AS n, count(c.card) AS bad FROM logins AS l LEFT JOIN "
        "chargebacks AS c ON c.card = l.card WHERE l.card = :card AND l.ts < :now",
        "reported_at", ["bad"]),
    "in_subquery": (
        count(f"logins {MINE} AND ts < :now AND card IN (SELECT card FROM chargebacks)"),
        "reported_at", ["n"]),
    "scalar_subquery": (
        f"SELECT count(*) AS n, (SELECT count(*) FROM chargebacks {MINE}) AS bad FROM logins "
        f"{MINE} AND ts < :now", "reported_at", ["bad"]),
    "cte": (
        f"WITH mine AS (SELECT ts FROM logins {MINE}) SELECT count(*) AS n FROM mine", "ts", ["n"]),
    "cte_named_as_its_table": (
        f"WITH logins AS (SELECT ts FROM logins {MINE}) SELECT count(*) AS n FROM logins",
        "ts", ["n"]),
    "union": (
        f"SELECT card FROM logins {MINE} AND ts < :now UNION ALL SELECT card FROM chargebacks "
        f"{MINE}", "reported_at", ROWS),
    "view_of_totals": (f"SELECT n FROM card_totals {MINE}", "reported_at", ROWS),
    "view_of_a_view": (count(f"bad_cards {MINE}"), "reported_at", ["n"]),
    "by_day": (count(f"logins {MINE} AND date(ts) <= date(:now)"), "ts", ["n"]),
    "by_month": (
        count(f"logins {MINE} AND date_trunc('month', ts) = date_trunc('month', :now)"),
        "ts", ["n"]),
    "plus_interval": (count(f"logins {MINE} AND ts <= :now + INTERVAL '1' DAY"), "ts", ["n"]),
    "filter": (
        f"SELECT count(*) AS n, count(*) FILTER (WHERE ts < :now) AS old FROM logins {MINE}",
        "ts", ["n"]),
    "negated": (count(f"logins {MINE} AND NOT (ts < {WEEK_AGO})"), "ts", ["n"]),
    "or_without_brackets": (
        count(f"logins {MINE} AND device = 'd1' OR card = :card AND ts < :now"), "ts", ["n"]),
    "date_of_today": (count(f"blocks {MINE} AND blocked_on <= CURRENT_DATE"), "blocked_on", ["n"]),
    "midnight": (count(f"holds {MINE} AND held_at <= :now"), "held_at", ["n"]),
    "latest_row": (
        f"SELECT score FROM scores {MINE} ORDER BY updated_at DESC LIMIT 1", "updated_at", ROWS),
    "latest_by_window": (
        "SELECT tier FROM (SELECT card, tier, row_number() OVER (PARTITION BY card ORDER BY "
        f"valid_from DESC) AS place FROM tiers) AS ranked {MINE} AND place = 1",
        "valid_from", ROWS),
    "epoch": (count(f"clicks {MINE}"), "clicked_ms", ["n"]),
    "text": (count(f"notes {MINE}"), "written", ["n"]),
    "refund_counted": (
        f"SELECT count(*) AS n, count(refunded_at) AS refunds FROM payments {MINE} "
        "AND paid_at < :now", "refunded_at", ["refunds"]),
    "set_with_a_refund": (
        f"SELECT sum(amount) AS paid, sum(refund_amount) AS back FROM payments {MINE} "
        "AND paid_at < :now", "refunded_at", ["back"]),
    "status_now": (
        count(f"payments {MINE} AND paid_at < :now AND status = 'refunded'"), "refunded_at", ["n"]),
    "earlier_labels": (
        f"SELECT count(*) AS n, sum(is_fraud) AS bad FROM payments {MINE} AND paid_at < :now",
        "is_fraud", ["bad"]),
    "banned_since": (count(f"cards {MINE} AND banned_at IS NOT NULL"), "banned_at", ["n"]),
    "last_login": (
        f"SELECT country, last_login_at FROM cards {MINE}", "last_login_at", ["last_login_at"]),
    "expiry_not_declared": (
        f"SELECT country, expires_at FROM cards {MINE}", "expires_at", ["expires_at"]),
    "itself": (count(f"payments {MINE} AND paid_at <= :now"), "paid_at", ["n"]),
}  # fmt: skip

SOUND = {
    "bounded": count(f"logins {MINE} AND ts <= :now"),
    "window": count(f"logins {MINE} AND ts BETWEEN {WEEK_AGO} AND :now"),
    "old_only": count(f"logins {MINE} AND ts < :now - INTERVAL '1' DAY"),
    "not_after": count(f"logins {MINE} AND NOT (ts > :now)"),
    "days_before": count(f"logins {MINE} AND date(ts) < date(:now)"),
    "in_each_total": f"SELECT sum(CASE WHEN ts < :now THEN 1 ELSE 0 END) AS n FROM logins {MINE}",
    "all_filtered": f"SELECT count(*) FILTER (WHERE ts < :now) AS n FROM logins {MINE}",
    "reported": count("chargebacks WHERE shop = :shop AND reported_at <= :now"),
    "both_bounded": count(
        "logins l JOIN chargebacks c ON c.card = l.card AND c.reported_at <= :now "
        "WHERE l.card = :card AND l.ts < :now"),
    "bounded_by_the_other": count(
        "logins a JOIN logins b ON b.card = a.card AND b.ts < a.ts "
        "WHERE a.card = :card AND a.ts < :now"),
    "bounded_outside": (
        f"WITH mine AS (SELECT * FROM logins {MINE}) SELECT count(*) AS n FROM mine "
        "WHERE ts < :now"),
    "view_bounded": count(f"known_chargebacks {MINE} AND known <= :now"),
    "profile": f"SELECT country FROM cards {MINE}",
    "ages": f"SELECT born_on, created_at FROM cards {MINE}",
    "not_expired": count(f"cards {MINE} AND expires_at > :now"),
    "expiry_declared": f"-- known_ahead: expires_at\nSELECT expires_at FROM cards {MINE}",
    "banned_by_then": count(f"cards {MINE} AND banned_at <= :now"),
    "not_banned_yet": count(f"cards {MINE} AND (banned_at IS NULL OR banned_at > :now)"),
    "reference_joined": (
        "SELECT k.risk FROM cards c JOIN countries k ON k.country = c.country "
        "WHERE c.card = :card"),
    "reference": "SELECT max(risk) AS risk FROM countries",
    "version_in_force": f"SELECT tier FROM tiers {MINE} AND valid_from <= :now AND valid_to > :now",
    "latest_by_then": (
        f"SELECT score FROM scores {MINE} AND updated_at <= :now ORDER BY updated_at DESC LIMIT 1"),
    "any_row": f"SELECT card FROM logins {MINE} AND NOT (ts > :now) LIMIT 1",
    "earlier_payments": (
        f"SELECT count(*) AS n, avg(amount) AS mean FROM payments {MINE} AND paid_at < :now"),
    "partition_too": count(f"payments {MINE} AND paid_day <= CURRENT_DATE AND paid_at < :now"),
    "refunded_by_then": (
        f"SELECT sum(refund_amount) AS back FROM payments {MINE} AND refunded_at <= :now"),
    "labels_of_last_week": (
        f"SELECT sum(is_fraud) AS bad FROM payments WHERE shop = :shop AND paid_at < {WEEK_AGO}"),
    "status_either_way": count(f"payments {MINE} AND paid_at < :now AND status <> 'failed'"),
    "whole_days": count(f"blocks {MINE} AND blocked_on < CURRENT_DATE"),
    "epoch_bounded": count(f"clicks {MINE} AND clicked_ms <= epoch_ms(:now)"),
    "text_bounded": count(f"notes {MINE} AND CAST(written AS TIMESTAMP) <= :now"),
}  # fmt: skip
