//! What is particular to one kind of entity: references, settings, account types, rates and metadata indexes.

use harness::client::Book;
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, UNKNOWN_ID, assert_includes, at_once, tally, text, with};
use crate::lookup::{all, id, lines, words};

on_shapes!([Embedded, Async]: each_kind_keeps_its_own_rules);

async fn each_kind_keeps_its_own_rules(shape: Shape) {
    let bank = Bank::open(shape).await;
    organizations_form_no_cycle(&bank).await;
    accounts_join_and_leave_groups(&bank).await;
    settings_merge_and_enforce_account_types(&bank).await;
    a_rate_is_replaced_in_place(&bank).await;
    an_index_is_only_a_record(&bank).await;
}

async fn organizations_form_no_cycle(bank: &Book) {
    let root = bank.under("/v1/organizations");
    let found = async |parent: Value| {
        root.post("", json!({"legalName": "A", "legalDocument": "1", "parentOrganizationId": parent})).await.created()
    };
    let adopt = |child: &str, parent: &str| root.patch(&format!("/{child}"), json!({"parentOrganizationId": parent}));
    let top = found(Value::Null).await;
    let bottom = found(found(top.clone().into()).await.into()).await;
    for (parent, status, code) in [(&*top, 400, "0091"), (&bottom, 400, "0091"), (UNKNOWN_ID, 404, "0039")] {
        adopt(&top, parent).await.refused(status, code);
    }
    for _ in 0..5 {
        let (one, other) = (found(Value::Null).await, found(Value::Null).await);
        assert_eq!(tally(&at_once([adopt(&one, &other), adopt(&other, &one)]).await), ["1 x 200", "1 x 400 0091"]);
    }
}

async fn accounts_join_and_leave_groups(bank: &Book) {
    let portfolio = bank.post("/portfolios", json!({"name": "Retail", "entityId": "customer-1"})).await.created();
    let segment = bank.post("/segments", json!({"name": "North"})).await.created();
    let account = json!({"assetCode": "USD", "type": "deposit", "portfolioId": portfolio});
    let path = format!("/accounts/{}", bank.post("/accounts", &account).await.created());
    for (patch, expected) in [
        (json!({"segmentId": segment}), format!("customer-1 {portfolio} {segment}")),
        (json!({"portfolioId": null, "entityId": null}), format!("- - {segment}")),
    ] {
        assert_eq!(words(&bank.patch(&path, patch).await.expect(200), "entityId portfolioId segmentId"), expected);
    }
    for (fault, code) in [(json!({"portfolioId": segment}), "0035"), (json!({"segmentId": portfolio}), "0036")] {
        bank.patch(&path, &fault).await.refused(404, code);
        bank.post("/accounts", with(&account, fault)).await.refused(404, code);
    }
}

async fn settings_merge_and_enforce_account_types(bank: &Book) {
    for (change, expected) in [
        (json!({}), "false false"),
        (json!({"validateRoutes": true}), "false true"),
        (json!({"validateAccountType": true}), "true true"),
        (json!({"validateRoutes": null}), "true false"),
    ] {
        let settings = bank.patch("/settings", json!({"accounting": change})).await.expect(200);
        assert_eq!(words(&settings["accounting"], "validateAccountType validateRoutes"), expected);
        assert_eq!(bank.get("/settings").await.expect(200), settings);
    }
    for (patch, code) in [
        (json!({"accounting": {"validateNothing": true}}), "0147"),
        (json!({"accounting": {"validateRoutes": 1}}), "0148"),
        (json!({"validateAccountType": true}), "0149"),
    ] {
        bank.patch("/settings", patch).await.refused(400, code);
    }

    let register = |key| bank.post("/account-types", json!({"name": "Card", "keyValue": key}));
    let open = |kind| bank.post("/accounts", json!({"assetCode": "USD", "type": kind, "alias": kind}));
    open("card").await.refused(400, "0066");
    assert_eq!(tally(&at_once(["Card", "CARD", "card"].map(register)).await), ["1 x 201", "2 x 409 0108"]);
    register("gift card").await.refused(400, "0120");
    for kind in ["cArd", "external"] {
        open(kind).await.created();
    }
}

async fn a_rate_is_replaced_in_place(bank: &Book) {
    let put = |fields| bank.put("/asset-rates", with(&json!({"from": "USD", "to": "JPY", "rate": 150}), fields));
    let first = put(json!({"metadata": {"desk": "a"}})).await.expect(201);
    let exact = json!({"rate": 9_007_199_254_740_993_u64, "scale": 14, "ttl": 30});
    let second = put(exact.clone()).await.expect(201);
    assert_includes(&second, &with(&exact, json!({"id": id(&first), "metadata": {"desk": "a"}})));
    assert_eq!(bank.get(&format!("/asset-rates/{}", text(&first["externalId"]))).await.expect(200), second);

    assert_eq!(tally(&at_once(vec![put(json!({"to": "CHF"})); 6]).await), ["6 x 201"]);
    put(json!({"to": "MXN"})).await.created();
    for (query, expected) in [("USD", &["JPY", "CHF", "MXN"][..]), ("USD?to=MXN,JPY", &["JPY", "MXN"]), ("JPY", &[])] {
        assert_eq!(lines(&all(bank, &format!("/asset-rates/from/{query}")).await.into(), "to"), expected, "{query}");
    }
    for (fault, code) in
        [(json!({"externalId": "feed"}), "0094"), (json!({"rate": 1.5}), "0094"), (json!({"from": "usd"}), "0004")]
    {
        put(fault).await.refused(400, code);
    }
}

async fn an_index_is_only_a_record(bank: &Book) {
    let indexes = bank.under("/v1/settings/metadata-indexes");
    let listed = async |query| lines(&indexes.get(query).await.expect(200), "entityName metadataKey unique");
    indexes.post("/entities/segment", json!({"metadataKey": "code", "unique": true})).await.refused(400, "0047");
    indexes.post("/entities/invoice", json!({"metadataKey": "code"})).await.refused(400, "0138");
    indexes.post("/entities/segment", json!({"metadataKey": "code"})).await.expect(201);
    assert_eq!(listed("").await, ["segment code false"]);
    assert!(listed("?entity_name=account").await.is_empty());
    indexes.delete("/entities/segment/key/code").await.expect(204);
    assert!(listed("").await.is_empty());
}
