//! The filters of each list, and the search of transactions.

use harness::client::{EXTERNAL, split, transfer};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, UNKNOWN_ID, column, recorded, stored, with};
use crate::lookup::{account_id, account_path, assert_pages, count, id, ids};

on_shapes!([Embedded, Async]:
    a_filter_finds_its_own_or_is_refused,
    transactions_are_searched,
    amounts_are_found_whether_rare_or_common,
    rare_operations_are_found_in_a_long_list,
);

async fn a_filter_finds_its_own_or_is_refused(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (root, ledger) = (bank.under(""), bank.prefix());
    let inactive = json!({"status": {"code": "INACTIVE"}});
    let finds = async |path: &str, body, filters: &str| {
        let wanted = [root.post(path, body).await.created()];
        for query in filters.split('&').chain([filters]) {
            assert_eq!(ids(&root, &format!("{path}?{query}")).await, wanted, "{path}?{query}");
        }
        wanted[0].clone()
    };
    let organization = json!({"legalName": "Órbita 100%", "legalDocument": "77", "doingBusinessAs": "Orb"});
    let filters = "legal_name=Órbita 100%25&doing_business_as=oR&legal_document=77&status=INACTIVE";
    finds("/v1/organizations", with(&organization, inactive.clone()), filters).await;
    let (ledgers, _) = ledger.rsplit_once('/').expect("a path");
    finds(ledgers, with(&inactive, json!({"name": "M_in"})), "name=m_&status=INACTIVE").await;
    bank.post("/portfolios", json!({"name": "Other"})).await.created();
    let portfolio = with(&inactive, json!({"name": "Retail", "entityId": "e-1"}));
    let portfolio = finds(&format!("{ledger}/portfolios"), portfolio, "entity_id=e-1&status=INACTIVE").await;
    bank.post("/account-types", json!({"name": "Cards", "keyValue": "cards"})).await.created();
    finds(&format!("{ledger}/account-types"), json!({"name": "Card", "keyValue": "card"}), "key_value=card").await;

    let (segment, parent) =
        (bank.post("/segments", json!({"name": "North"})).await.created(), account_id(&bank, "shop").await);
    let account = json!({"assetCode": "USD", "type": "loan", "name": "Mortgage", "alias": "sh_p", "blocked": true,
        "portfolioId": portfolio, "segmentId": segment, "parentAccountId": parent});
    let filters = "type=loan&name=MORT&alias=SH_&blocked=true&entity_id=e-1&status=INACTIVE";
    let filters = format!("{filters}&portfolio_id={portfolio}&segment_id={segment}&parent_account_id={parent}");
    finds(&format!("{ledger}/accounts"), with(&account, inactive), &filters).await;

    let operations = format!("{}/operations", account_path(&bank, "wallet").await);
    for (path, queries) in [
        ("/accounts", "status=ACTIV blocked=yes portfolio_id=7 segment_id=north status[eq]=ACTIVE"),
        ("/portfolios", "status=on"),
        ("/transactions", "status=DONE account_id=wallet min_amount=1e3 max_amount=ten parent_transaction_id=1"),
        (&operations, "type=DEBITS direction=up route_id=rent"),
    ] {
        for query in queries.split(' ') {
            bank.get(&format!("{path}?{query}")).await.refused(400, "0082");
        }
    }
}

async fn transactions_are_searched(shape: Shape) {
    let bank = Bank::open(shape).await;
    let mut made = vec![bank.fund("wallet", 1000).await.created()];
    let (tagged, pending) = (json!({"metadata": {"order": "7"}, "route": "web"}), json!({"pending": true}));
    for (body, fields) in [
        (transfer("wallet", "shop", "9.5"), tagged.clone()),
        (split("10", &[("wallet", "10")], &[("shop", "4"), ("shop", "5"), ("fees", "1")]), tagged.clone()),
        (transfer("wallet", "fees", "80"), with(&tagged, pending.clone())),
        (transfer("wallet", "shop", "70"), pending.clone()),
        (transfer("wallet", "shop", "60"), pending),
        (transfer(EXTERNAL, "shop", "10.000000000000000000001"), json!({"transactionDate": "2023-04-05T01:00:00Z"})),
    ] {
        made.push(bank.send(with(&body, fields)).await.created());
    }
    bank.post(&format!("/transactions/{}/commit", made[4]), json!({"amount": "9.75"})).await.created();
    bank.act(&made[5], "cancel").await.created();
    made.push(id(&stored(&bank, &bank.act(&made[1], "revert").await.created()).await));

    let (shop, fees) = (account_id(&bank, "shop").await, account_id(&bank, "fees").await);
    for (query, expected) in [
        (format!("account_id={fees}"), &[2, 3][..]),
        (format!("account_id={shop}&status=APPROVED"), &[1, 2, 4, 6, 7]),
        (format!("account_id={shop}&metadata.order=7&max_amount=9.5"), &[1, 7]),
        (format!("account_id={UNKNOWN_ID}"), &[]),
        (format!("parent_transaction_id={}", made[1]), &[7]),
        (format!("parent_transaction_id={}", made[4]), &[]),
        ("min_amount=9.6&max_amount=10".into(), &[2, 4]),
        ("min_amount=10.0000000000000000000001&max_amount=99".into(), &[3, 5, 6]),
        ("min_amount=101".into(), &[0]),
        ("status=CANCELED".into(), &[5]),
        ("status=PENDING&route=web".into(), &[3]),
        ("start_date=2023-04-04T22:00:00-03:00&end_date=2023-04-05T04:00:00%2B03:00".into(), &[6]),
    ] {
        let (path, expected): (_, Vec<_>) =
            (format!("/transactions?{query}"), expected.iter().map(|&n| made[n].clone()).collect());
        assert_eq!(ids(&bank, &path).await, expected, "{query}");
        assert_eq!(count(&bank, &path).await, expected.len(), "{query}");
        if expected.len() > 2 {
            assert_pages(&bank, &path, &expected).await;
        }
    }
}

async fn amounts_are_found_whether_rare_or_common(shape: Shape) {
    let bank = Bank::open(shape).await;
    let tiny = format!("0.{}1", "0".repeat(29));
    let [huge, huger] = [1, 2].map(|last| format!("1{}{last}", "0".repeat(43)));
    for amount in [&tiny, &huge, &huger] {
        bank.fund("shop", amount).await.created();
    }
    // These are more than a search reads from the index of amounts.
    for key in 0..5 {
        let batch = json!({"atomic": true, "transactions": vec![transfer(EXTERNAL, "fees", 7); 410]});
        bank.post("/transactions/batch", batch).key(key).await.expect(201);
    }
    bank.fund("fees", 8).await.created();
    recorded(&bank, 2055).await;

    for (query, expected, total) in [
        (format!("max_amount={tiny}"), &[&*tiny][..], 1),
        (format!("min_amount=-5&max_amount={tiny}"), &[&tiny], 1),
        ("max_amount=0".into(), &[], 0),
        (format!("min_amount={huge}"), &[&huger, &huge], 2),
        (format!("min_amount={huger}"), &[&huger], 1),
        (format!("min_amount=101&max_amount={huge}"), &[&huge], 1),
        ("min_amount=9&max_amount=8".into(), &[], 0),
        ("min_amount=7.5&max_amount=8".into(), &["8"], 1),
        ("min_amount=7&max_amount=8".into(), &["8", "7"], 2051),
    ] {
        let page = bank.get(&format!("/transactions?{query}&limit=2&sort_order=desc")).await.expect(200);
        assert_eq!(column(&page, "amount"), expected, "{query}");
        assert_eq!(count(&bank, &format!("/transactions?{query}")).await, total, "{query}");
    }
}

async fn rare_operations_are_found_in_a_long_list(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (mut debits, mut holds) = (Vec::new(), Vec::new());
    for (round, credits) in [1, 999, 999, 150, 1].into_iter().enumerate() {
        let funding = split(&credits.to_string(), &[(EXTERNAL, "100%")], &vec![("shop", "1"); credits]);
        bank.send(funding).key(round).await.created();
        let hold = bank.hold("shop", "fees", "0.5").key(format!("hold {round}")).await.expect(201);
        let paid = bank.pay("shop", "wallet", "0.5").key(format!("pay {round}")).await.created();
        holds.push(id(&hold["operations"][0]));
        debits.extend([id(&hold["operations"][0]), id(&stored(&bank, &paid).await["operations"][0])]);
    }
    let operations = format!("{}/operations", account_path(&bank, "shop").await);
    for (query, expected) in
        [("direction=debit", &debits), ("type=ON_HOLD", &holds), ("type=on_hold&direction=debit", &holds)]
    {
        assert_pages(&bank, &format!("{operations}?{query}"), expected).await;
    }
    assert!(ids(&bank, &format!("{operations}?type=ON_HOLD&direction=credit")).await.is_empty());
    assert_eq!(ids(&bank, &format!("{operations}?direction=credit&sort_order=desc")).await.len(), 2150);
}
