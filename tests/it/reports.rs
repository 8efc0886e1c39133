//! The trial balance, statements, and the closing of periods.

use harness::client::{Book, EXTERNAL, transfer};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, UNKNOWN_ID, at_once, stored, text, with};
use crate::lookup::{account_id, account_path, add_balance, asking, between, ids, lend, lines, words};

on_shapes!([Embedded, Async]: reports_follow_dates_and_groups, a_closed_period_never_changes);
on_shapes!([Embedded]: csv_opens_safely_in_a_spreadsheet);

pub fn dated(from: &str, to: &str, value: impl ToString, date: &str) -> Value {
    with(&transfer(from, to, value), json!({"transactionDate": date}))
}

async fn trial_balance(bank: &Bank, query: &str, fields: &str) -> Vec<String> {
    let report = bank.get(&format!("/reports/trial-balance?{query}")).await.expect(200);
    assert_eq!(lines(&report["totals"], "debit"), lines(&report["totals"], "credit"), "{report}");
    let mut lines = lines(&report["lines"], fields);
    lines.sort();
    lines
}

/// A statement through all its pages: the opening balance with the closing balance and hold, and each line's figures.
pub async fn read_statement(book: &Book, path: &str) -> (String, Vec<String>) {
    const ENDS: &str = "opening/balance closing/balance closing/onHold";
    let mut page = book.get(path).await.expect(200);
    let (ends, mut seen) = (words(&page, ENDS), Vec::new());
    loop {
        assert_eq!(words(&page, ENDS), ends, "every page of {path} is about the whole period");
        seen.extend(lines(&page["lines"], "change balance onHold"));
        let Some(cursor) = page["next_cursor"].as_str() else { return (ends, seen) };
        page = book.get(&asking(path, "cursor", cursor)).await.expect(200);
    }
}

async fn reports_follow_dates_and_groups(shape: Shape) {
    let bank = Bank::open(shape).await;
    let portfolio = bank.post("/portfolios", json!({"name": "Retail"})).await.created();
    let segment = bank.post("/segments", json!({"name": "North"})).await.created();
    for (alias, group) in [("loan:a:1", json!({"portfolioId": portfolio})), ("loan:b", json!({"segmentId": segment}))] {
        bank.post("/accounts", with(&json!({"assetCode": "USD", "type": "loan", "alias": alias}), group))
            .await
            .created();
    }
    lend(&bank, "loan:a:1", None).await.await.expect(200);
    add_balance(&bank, "shop#tips", json!({})).await.await.created();
    bank.hold("wallet", "fees", 10).await.created();
    bank.post("/transactions/annotation", transfer("wallet", "shop", 77)).await.created();
    for body in [
        between("wallet", "shop#tips", 3),
        dated("wallet", "loan:b", 20, "2024-03-10"),
        dated("loan:a:1", "wallet", 50, "2024-02-29T23:59:59Z"),
        dated(EXTERNAL, "wallet", 5, "2024-03-01"),
    ] {
        stored(&bank, &bank.send(body).await.created()).await;
    }

    // Money on hold is still its owner's, and a debt counts once.
    let now = ["@external/USD default 105 0", "loan:a:1 default 50 0", "loan:b default 0 20", "shop tips 0 3"];
    let of_accounts = "accountAlias balanceKey debit credit";
    assert_eq!(trial_balance(&bank, "", of_accounts).await, [&now[..], &["wallet default 0 132"]].concat());
    let february = ["loan:a:1 default 50 0", "wallet default 0 50"];
    for date in ["2024-02-29", "2024-03-01T02:59:59%2B03:00"] {
        assert_eq!(trial_balance(&bank, &format!("date={date}"), of_accounts).await, february, "{date}");
    }
    assert!(trial_balance(&bank, "date=2024-02-28", of_accounts).await.is_empty());
    for (group, expected) in [
        ("type", "deposit 0 135,external 105 0,loan 50 20".into()),
        ("alias_prefix", "@external/USD 105 0,loan 50 20,shop 0 3,wallet 0 132".into()),
        ("portfolio", format!(" 105 155,{portfolio} 50 0")),
        ("segment", format!(" 155 135,{segment} 0 20")),
    ] {
        assert_eq!(trial_balance(&bank, &format!("group_by={group}"), "group debit credit").await.join(","), expected);
    }

    let [wallet, shop] = [account_id(&bank, "wallet").await, account_id(&bank, "shop").await];
    let whole = ["50 50 0", "5 55 0", "-20 35 0", "100 135 0", "-10 125 10", "-3 122 10"];
    for (query, ends, expected) in [
        (wallet.clone(), "0 122 10", &whole[..]),
        (format!("{wallet}&start_date=2024-03-01&end_date=2024-03-10"), "50 35 0", &whole[1..3]),
        (format!("{wallet}&start_date=2024-03-11"), "35 122 10", &whole[3..]),
        (format!("{wallet}&start_date=2024-04-01&end_date=2024-04-30"), "35 35 0", &[]),
        (format!("{shop}&balance_key=tips"), "0 3 0", &["3 3 0"]),
    ] {
        let statement = read_statement(&bank, &format!("/reports/statement?limit=2&account_id={query}")).await;
        assert_eq!(statement.0, ends, "{query}");
        assert_eq!(statement.1, expected, "{query}");
    }

    for (query, status, code) in [
        ("trial-balance?group_by=colour".into(), 400, "0082"),
        ("trial-balance?format=xls".into(), 400, "0082"),
        ("trial-balance?date=March".into(), 400, "0131"),
        ("statement".into(), 400, "0082"),
        (format!("statement?account_id={UNKNOWN_ID}"), 404, "0007"),
        (format!("statement?account_id={wallet}&balance_key=tips"), 404, "0007"),
        (format!("statement?account_id={wallet}&limit=1001"), 400, "0080"),
        (format!("statement?account_id={wallet}&cursor=e30"), 400, "0082"),
        (format!("statement?account_id={wallet}&start_date=2024-02-02&end_date=2024-02-01"), 400, "0078"),
    ] {
        bank.get(&format!("/reports/{query}")).await.refused(status, code);
    }
}

async fn a_closed_period_never_changes(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let close = |bank: &Bank, through| bank.post("/periods", json!({"closedThrough": through, "description": "Audit"}));
    let statement = format!("statement?account_id={}&end_date=2024-03-31", account_id(&bank, "shop").await);
    let march = async |bank: &Bank| {
        let reports = ["trial-balance?date=2024-03-31", &statement].map(|it| bank.get(&format!("/reports/{it}")));
        at_once(reports).await.into_iter().map(|reply| reply.expect(200)).collect::<Vec<_>>()
    };
    let sale = bank.send(dated("wallet", "shop", 10, "2024-03-05")).await.created();

    let late = at_once((0..30).map(|key| bank.send(dated("wallet", "shop", 1, "2024-03-30")).key(key)));
    let closing = async { (close(&bank, "2024-03-31").await.expect(201), march(&bank).await) };
    let (late, (period, closed)) = tokio::join!(late, closing);
    assert!(late.iter().all(|reply| reply.status == 201 || reply.code() == "P014"));
    let in_time = late.iter().filter(|reply| reply.status == 201).count();
    assert_eq!(closed[1]["closing"]["balance"], (10 + in_time).to_string());
    assert_eq!(bank.get(&format!("/periods/{}", text(&period["id"]))).await.expect(200), period);

    bank.server.restart().await;
    for date in ["2024-03-31T23:59:59.999999Z", "2024-04-01T01:00:00+02:00", "1999-01-01"] {
        bank.refuses(bank.send(dated("wallet", "shop", 1, date)), 422, "P014").await;
    }
    for (through, code) in [("2024-03-31", "0047"), ("2024-02-29", "0047"), ("2200-01-01", "0121")] {
        close(&bank, through).await.refused(400, code);
    }
    bank.act(&sale, "revert").await.created();
    bank.send(dated("wallet", "shop", 1, "2024-04-01")).await.created();
    bank.pay("shop", "wallet", in_time + 1).await.created();
    assert_eq!(march(&bank).await, closed);
    bank.delete(&account_path(&bank, "shop").await).await.expect(204);
    assert_eq!(bank.get("/reports/trial-balance?date=2024-03-31").await.expect(200), closed[0]);

    close(&bank, "2024-04-30").await.created();
    assert_eq!(ids(&bank, "/periods").await.len(), 2);
    bank.installation().verify().await;
}

async fn csv_opens_safely_in_a_spreadsheet(shape: Shape) {
    let bank = Bank::open(shape).await;
    let cells = [
        ("=1+1", "'=1+1"),
        ("+1+1", "'+1+1"),
        ("-1+1", "'-1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t=1+1", "'\t=1+1"),
        ("007", "007"),
        ("1e5", "1e5"),
        ("NaN", "NaN"),
        ("a,\"b\"\nç", "a,\"\"b\"\"\nç"),
    ];
    let pay =
        |(description, _): &(&str, &str)| with(&transfer("wallet", "shop", 1), json!({"description": description}));
    let items: Vec<_> = cells.iter().map(pay).collect();
    let filler: Vec<_> = (1..=1000).map(|value| transfer(EXTERNAL, "wallet", value)).collect();
    for items in [items, filler] {
        bank.post("/transactions/batch", json!({"atomic": true, "transactions": items})).await.expect(201);
    }

    let csv =
        bank.get(&format!("/reports/statement?format=csv&account_id={}", account_id(&bank, "wallet").await)).await;
    assert!(csv.header("Content-Type").starts_with("text/csv"), "{csv}");
    for (balance, (_, cell)) in (0..100).rev().zip(cells) {
        assert!(
            csv.text.contains(&format!(",\"{cell}\",-1,{balance},0,1,\"shop\",\"statement\",")),
            "{cell:?} is not in {csv}"
        );
    }
    assert_eq!(csv.text.matches(",\"CREDIT\",").count(), 1001, "it is the whole period, and not a page");
    assert!(
        csv.text.contains(r#",1000,500591,0,1000,"'@external/USD","statement","#),
        "the running balance crosses pages"
    );

    bank.account("007").await;
    add_balance(&bank, "007#1e5", json!({})).await.await.created();
    bank.send(between("shop", "007#1e5", 2)).await.created();
    let groups = bank.get("/reports/trial-balance?format=csv&group_by=alias_prefix").await;
    assert!(groups.text.contains(r#""group","USD","","","","007",0,2"#), "{groups}");
    let csv = bank.get("/reports/trial-balance?format=csv").await;
    assert!(csv.text.contains(r#","007","1e5","",0,2"#), "{csv}");
    assert!(csv.text.contains(",\"'@external/USD\",") && csv.text.contains(",0,500591"), "{csv}");
}
