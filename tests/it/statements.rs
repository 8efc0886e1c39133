//! The figures of reports in unusual cases: holds, debts, and sums that are larger than any amount.

use harness::client::{EXTERNAL, transfer};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, with};
use crate::lookup::{account_id, balance_path, lend, lines, words};
use crate::reports::{dated, read_statement};
use crate::routes::Route;

on_shapes!([Embedded, Postgres]: no_line_is_lost_among_annotations_and_backdated_operations);

async fn no_line_is_lost_among_annotations_and_backdated_operations(shape: Shape) {
    let bank = Bank::open(shape).await;
    for amount in 1..=3 {
        bank.fund("shop", amount).await.created();
        bank.send(dated(EXTERNAL, "shop", 10 * amount, &format!("2024-01-0{amount}"))).await.created();
        for key in 0..4 {
            let notes = [transfer("wallet", "shop", 99), dated("wallet", "shop", 99, &format!("2024-01-0{amount}"))];
            for (index, note) in notes.iter().enumerate() {
                bank.post("/transactions/annotation", note).key(format!("{amount} {key} {index}")).await.created();
            }
        }
    }
    let statement = format!("/reports/statement?account_id={}", account_id(&bank, "shop").await);
    for limit in [1, 2, 5, 100] {
        let (_, seen) = read_statement(&bank, &format!("{statement}&limit={limit}")).await;
        assert_eq!(seen, ["10 10 0", "20 30 0", "30 60 0", "1 61 0", "2 63 0", "3 66 0"], "{limit} to a page");
    }
}

#[tokio::test]
async fn a_line_shows_what_its_operation_moved() {
    let bank = Bank::open(Shape::Embedded).await;
    let path = format!("/reports/statement?account_id={}", account_id(&bank, "wallet").await);
    let mut seen = 1;
    let mut new_lines = async || {
        let statement = bank.get(&path).await.expect(200);
        let new = lines(&statement["lines"], "type amount change").split_off(seen);
        seen += new.len();
        new.join(", ")
    };
    let capture_30 = async |hold| {
        let hold = bank.send(with(&hold, json!({"pending": true}))).await.created();
        bank.post(&format!("/transactions/{hold}/commit"), json!({"amount": "30"})).await.created();
    };

    capture_30(transfer("wallet", "shop", 40)).await;
    assert_eq!(new_lines().await, "ON_HOLD 40 -40, DEBIT 30 0, RELEASE 10 10");
    let csv = bank.get(&format!("{path}&format=csv")).await.text;
    let rows: Vec<_> = csv.lines().collect();
    assert!(
        rows[0].ends_with(",change,balance,on_hold,amount,counterparty,report,report_start,report_end,timezone"),
        "{csv}"
    );
    assert!(rows[4].contains(r#","DEBIT","debit","",0,60,10,30,"shop","statement","#), "{csv}");
    assert!(rows[6].contains(r#","CLOSING","","","",70,0,"","","statement","#), "{csv}");

    // The wallet has 70, so each of these is in part or in whole a change to its debt.
    lend(&bank, "wallet", None).await.await.expect(200);
    bank.pay("wallet", "shop", 75).await.created();
    capture_30(transfer("wallet", "shop", 41)).await;
    bank.fund("wallet", 55).await.created();
    assert_eq!(new_lines().await, "DEBIT 75 -75, ON_HOLD 41 -41, DEBIT 30 0, RELEASE 11 11, CREDIT 55 55");

    bank.fund("wallet", 80).await.created();
    let route = Route::enforced(&bank, "direct hold commit cancel revert").await;
    capture_30(route.transfer("wallet", "shop", 40)).await;
    assert_eq!(new_lines().await, "CREDIT 80 80, DEBIT 40 -40, ON_HOLD 40 0, ON_HOLD 30 0, RELEASE 10 0, CREDIT 10 10");
}

#[tokio::test]
async fn past_figures_and_totals_are_exact_beyond_the_largest_amount() {
    let bank = Bank::open(Shape::Embedded).await;
    let once = format!("9{}.25", "0".repeat(44));
    let twice = format!("18{}.5", "0".repeat(44));
    // Each is paid back before the next, so no balance is ever too large in the order of posting.
    for day in ["2024-01-01", "2024-01-02"] {
        bank.send(dated(EXTERNAL, "shop", &once, day)).await.created();
        bank.pay("shop", EXTERNAL, &once).key(day).await.created();
    }

    let statement = format!("/reports/statement?account_id={}", account_id(&bank, "shop").await);
    let (ends, seen) = read_statement(&bank, &format!("{statement}&limit=1&start_date=2024-01-02")).await;
    assert_eq!(ends, format!("{once} 0 0"));
    assert_eq!(seen, [format!("{once} {twice} 0"), format!("-{once} {once} 0"), format!("-{once} 0 0")]);
    let csv = bank.get(&format!("{statement}&format=csv&end_date=2024-01-02")).await;
    assert!(csv.text.trim_end().ends_with(&format!(r#",{twice},0,"","","statement","","2024-01-02","UTC""#)), "{csv}");

    let history = format!("{}/history?date=2024-01-03T00:00:00Z", balance_path(&bank, "shop").await);
    let past = bank.get(&history).await.expect(200);
    assert_eq!(words(&past, "available position/available version"), format!("{twice} {twice} 2"));

    for query in ["date=2024-01-02", "date=2024-01-02&group_by=type"] {
        let report = bank.get(&format!("/reports/trial-balance?{query}")).await.expect(200);
        let mut seen = lines(&report["lines"], "debit credit");
        seen.sort();
        assert_eq!(seen, [format!("0 {twice}"), format!("{twice} 0")], "{query}");
        assert_eq!(lines(&report["totals"], "debit credit"), [format!("{twice} {twice}")], "{query}");
    }

    // Today's totals need no backdating to be as large.
    lend(&bank, "fees", None).await.await.expect(200);
    bank.fund("wallet", &once).await.created();
    bank.pay("fees", "shop", &once).await.created();
    let total = format!("18{}100.5", "0".repeat(41));
    let report = bank.get("/reports/trial-balance").await.expect(200);
    assert_eq!(lines(&report["totals"], "debit credit"), [format!("{total} {total}")]);
}
