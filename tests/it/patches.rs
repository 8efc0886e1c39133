//! What a patch leaves as it is.

use harness::server::{Installation, Shape};
use serde_json::{Value, json};

use crate::bank::{Bank, with};
use crate::lookup::{add_balance, balance_path, id, lend, lines};
use crate::routes::Route;

#[tokio::test]
async fn an_empty_text_changes_nothing() {
    let bank = Bank::at(&Installation::embedded().with_loopback_webhooks()).await;
    let (root, ledger) = (bank.server.client(), bank.prefix());
    let create = async |collection: &str, body: Value| {
        let body = with(&body, json!({"metadata": {"kept": 1}}));
        format!("{collection}/{}", root.post(collection, body).await.created())
    };
    let status = json!({"code": "INACTIVE", "description": "Why"});
    let portfolio = json!({"name": "Retail", "entityId": "7", "status": status});
    let portfolio = bank.post("/portfolios", portfolio).await.created();
    let segment = bank.post("/segments", json!({"name": "North"})).await.created();
    let organization = json!({
        "legalName": "Branch", "legalDocument": "2", "doingBusinessAs": "Shop", "status": status,
        "parentOrganizationId": bank.organization, "address": {"country": "PT"},
    });
    let organization = create("/v1/organizations", organization).await;
    let account = json!({
        "assetCode": "USD", "type": "deposit", "entityId": "8", "portfolioId": portfolio, "segmentId": segment,
        "status": status,
    });
    let account = create(&format!("{ledger}/accounts"), account).await;
    let side = json!({
        "title": "Out", "description": "Words", "code": "A", "operationType": "source",
        "account": {"ruleType": "alias", "validIf": "wallet"},
    });
    let side = create(&format!("{ledger}/operation-routes"), side).await;
    let kind = json!({"name": "Card", "description": "Words", "keyValue": "card"});
    let kind = create(&format!("{ledger}/account-types"), kind).await;
    // No event has this type here, so the server never calls this address, which is its own.
    let webhook = json!({"url": bank.server.url(), "description": "Words", "eventTypes": ["message"]});
    let webhook = create("/v1/webhooks", webhook).await;
    add_balance(&bank, "shop#credit", json!({})).await.await.created();
    lend(&bank, "shop#credit", Some("5")).await.await.expect(200);
    let balance = format!("{ledger}{}", balance_path(&bank, "shop#credit").await);
    let route = Route::enforced(&bank, "direct").await;

    for (path, patch) in [
        (organization.clone(), json!({"legalName": "", "parentOrganizationId": "", "address": {}, "status": {}})),
        (ledger.into(), json!({"name": "", "status": {}})),
        (format!("{ledger}/settings"), json!({"accounting": {}})),
        (format!("{ledger}/portfolios/{portfolio}"), json!({"name": "", "entityId": "", "status": {"code": ""}})),
        (format!("{ledger}/segments/{segment}"), json!({"name": ""})),
        (account.clone(), json!({"name": "", "entityId": "", "portfolioId": "", "segmentId": "", "metadata": {}})),
        (kind, json!({"name": "", "description": ""})),
        (side, json!({"title": "", "description": "", "code": ""})),
        (format!("{ledger}/transaction-routes/{}", route.id), json!({"title": ""})),
        (webhook.clone(), json!({"url": "", "description": ""})),
    ] {
        let before = root.get(&path).await.expect(200);
        assert_eq!(root.patch(&path, &patch).await.expect(200), before, "{patch}");
        assert_eq!(root.get(&path).await.expect(200), before, "{patch}");
    }

    assert_eq!(root.patch(&organization, json!({"doingBusinessAs": ""})).await.expect(200)["doingBusinessAs"], "");
    assert_eq!(root.patch(&account, json!({"entityId": null})).await.expect(200)["entityId"], Value::Null);

    // An empty list or object is a value, and an empty text is none where no text belongs.
    assert_eq!(root.patch(&balance, json!({"settings": {}})).await.expect(200)["settings"]["allowOverdraft"], false);
    root.patch(&account, json!({"blocked": ""})).await.refused(400, "0094");
    root.patch(&account, json!({"alias": ""})).await.refused(400, "0053");
    assert_eq!(root.patch(&webhook, json!({"eventTypes": []})).await.expect(200)["eventTypes"], json!([]));
}

#[tokio::test]
async fn a_patch_of_what_was_posted_keeps_the_time_of_its_last_step() {
    let bank = Bank::open(Shape::Embedded).await;
    let hold = bank.hold("wallet", "shop", 5).await.created();
    let path = format!("/transactions/{hold}");
    let committed = bank.act(&hold, "commit").await.expect(201);
    let before = bank.get(&path).await.expect(200);
    assert_ne!(before["updatedAt"], before["createdAt"]);

    let operation = &before["operations"][0];
    for (path, posted_at) in [
        (path.clone(), &committed["updatedAt"]),
        (format!("{path}/operations/{}", id(operation)), &operation["updatedAt"]),
    ] {
        for description in ["Tea", ""] {
            let patched = bank.patch(&path, json!({"description": description})).await.expect(200);
            assert_eq!(patched["description"], "Tea");
            assert_eq!(patched["updatedAt"], *posted_at, "{path}");
        }
    }
    let after = bank.get(&path).await.expect(200);
    assert_eq!(after["updatedAt"], committed["updatedAt"]);
    assert_eq!(lines(&after["operations"], "updatedAt"), lines(&before["operations"], "updatedAt"));
}
