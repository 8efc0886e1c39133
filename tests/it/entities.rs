//! Organizations, ledgers, assets and accounts.

use harness::client::{Book, EXTERNAL, transfer};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, UNKNOWN_ID, assert_includes, at_once, column, tally, text, with};

on_shapes!(all:
    what_is_created_can_be_read_back,
    invalid_entities_are_refused,
    concurrent_creates_take_a_name_once,
    a_ledger_sees_only_its_own,
    blocked_and_inactive_accounts_do_not_transact,
);

const ORGANIZATIONS: &str = "/v1/organizations";

fn gold() -> Value {
    json!({"name": "Gold", "type": "commodity", "code": "GOLD"})
}

fn account(alias: &str) -> Value {
    json!({"assetCode": "USD", "type": "deposit", "alias": alias})
}

fn collections(book: &Book) -> [String; 4] {
    let (organization, ledger) = (&book.organization, book.prefix());
    let ledgers = format!("{ORGANIZATIONS}/{organization}/ledgers");
    [ORGANIZATIONS.into(), ledgers, format!("{ledger}/assets"), format!("{ledger}/accounts")]
}

async fn what_is_created_can_be_read_back(shape: Shape) {
    let bank = Bank::open(shape).await;
    let client = bank.server.client();
    let metadata = json!({"metadata": {"tier": "ouro ✓", "order": 9_007_199_254_740_993_u64, "open": true}});
    let bodies = [
        json!({"legalName": "Açaí S.A.", "legalDocument": "42", "address": {"city": "Belém", "country": "BR"}}),
        json!({"name": "Savings"}),
        gold(),
        with(&account("@vault:1"), json!({"name": "Vault", "entityId": "customer-7"})),
    ];
    for (path, body) in collections(&bank).iter().zip(bodies) {
        let body = with(&body, metadata.clone());
        let created = client.post(path, &body).await.expect(201);
        assert_includes(&created, &with(&body, json!({"status": {"code": "ACTIVE"}})));
        assert_eq!(client.get(&format!("{path}/{}", text(&created["id"]))).await.expect(200), created);
        assert_eq!(client.get(&format!("{path}?sort_order=desc")).await.expect(200)["items"][0], created);
    }
    assert_includes(&bank.get("/accounts/alias/@vault:1").await.expect(200), &metadata);

    let external = bank.get("/accounts/external/GOLD").await.expect(200);
    assert_includes(&external, &json!({"alias": "@external/GOLD", "name": "External GOLD", "type": "external"}));

    let plain = bank.post("/accounts", json!({"assetCode": "GOLD", "type": "deposit"})).await.expect(201);
    assert_includes(&plain, &json!({"alias": plain["id"], "name": "GOLD deposit account"}));
    let balances = bank.get(&format!("/accounts/{}/balances", text(&plain["id"]))).await.expect(200);
    let empty = json!({"key": "default", "assetCode": "GOLD", "available": "0", "onHold": "0", "version": 0});
    assert_includes(&balances["items"][0], &empty);
}

async fn invalid_entities_are_refused(shape: Shape) {
    let bank = Bank::open(shape).await;
    let client = bank.server.client();
    let wallet = bank.get("/accounts/alias/wallet").await.expect(200)["id"].take();
    bank.post("/assets", json!({"name": "Euro", "type": "currency", "code": "EUR"})).await.created();
    let valid =
        [json!({"legalName": "Beta", "legalDocument": "2"}), json!({"name": "Savings"}), gold(), account("vault")];
    let faults = [
        vec![
            (json!({"legalName": ""}), 400, "0009"),
            (json!({"address": {"country": "ZZ"}}), 400, "0032"),
            (json!({"address": {"country": "XK"}}), 400, "0032"),
            (json!({"address": {"country": "br"}}), 400, "0032"),
            (json!({"parentOrganizationId": UNKNOWN_ID}), 404, "0039"),
        ],
        vec![(json!({"name": "mAiN"}), 409, "0002"), (json!({"name": "n".repeat(257)}), 400, "0047")],
        vec![
            (json!({"code": "Gold"}), 400, "0004"),
            (json!({"code": "GOLD24"}), 400, "0033"),
            (json!({"type": "metal"}), 400, "0040"),
            (json!({"type": "currency"}), 400, "0005"),
            (json!({"code": "EUR"}), 409, "0003"),
            (json!({"name": "Euro"}), 409, "0003"),
        ],
        vec![
            (json!({"alias": "shop"}), 409, "0020"),
            (json!({"alias": "my vault"}), 400, "0096"),
            (json!({"alias": "v".repeat(101)}), 400, "0047"),
            (json!({"assetCode": "JPY"}), 404, "0034"),
            (json!({"parentAccountId": UNKNOWN_ID}), 400, "0029"),
            (json!({"parentAccountId": wallet, "assetCode": "EUR"}), 400, "0030"),
            (json!({"nickname": "v"}), 400, "0053"),
        ],
    ];
    for ((path, valid), faults) in collections(&bank).iter().zip(valid).zip(faults) {
        let before = client.get(path).await.expect(200);
        for (fault, status, code) in faults {
            client.post(path, with(&valid, fault)).await.refused(status, code);
        }
        assert_eq!(client.get(path).await.expect(200), before);
        client.post(path, valid).await.created();
        client.get(&format!("{path}/{UNKNOWN_ID}")).await.refused(404, "0007");
        client.get(&format!("{path}/7")).await.refused(400, "0065");
    }

    client.post(&format!("{ORGANIZATIONS}/{UNKNOWN_ID}/ledgers"), json!({"name": "Main"})).await.refused(404, "0038");
    let no_ledger = format!("{ORGANIZATIONS}/{}/ledgers/{UNKNOWN_ID}/assets", bank.organization);
    client.post(&no_ledger, gold()).await.refused(404, "0037");
    bank.get("/accounts/alias/stranger").await.refused(404, "0085");
    bank.get("/accounts/external/JPY").await.refused(404, "0085");
}

async fn concurrent_creates_take_a_name_once(shape: Shape) {
    let bank = Bank::open(shape).await;
    let client = bank.server.client();
    let [_, ledgers, assets, accounts] = collections(&bank);
    for (path, body, code) in
        [(&ledgers, json!({"name": "Savings"}), "0002"), (&assets, gold(), "0003"), (&accounts, account("v"), "0020")]
    {
        let replies = at_once(vec![client.post(path, body); 16]).await;
        assert_eq!(tally(&replies), ["1 x 201".into(), format!("15 x 409 {code}")]);
    }
    let balances = bank.get("/balances").await.expect(200);
    assert_eq!(column(&balances, "alias"), [EXTERNAL, "wallet", "shop", "fees", "@external/GOLD", "v"]);

    // SQL's wildcards are ordinary characters in a name.
    client.post(&ledgers, json!({"name": "Sav%"})).await.created();
    client.post(&accounts, account("sh_p")).await.created();
}

async fn a_ledger_sees_only_its_own(shape: Shape) {
    let bank = Bank::open(shape).await;
    let other = Book::open(&bank.server).await;
    let hold = bank.hold("wallet", "shop", 5).await.expect(201);
    let (id, operation) = (text(&hold["id"]), &hold["operations"][0]);

    for (kind, id) in [("accounts", &operation["accountId"]), ("balances", &operation["balanceId"])] {
        let path = format!("/{kind}/{}", text(id));
        bank.get(&path).await.expect(200);
        other.get(&path).await.refused(404, "0007");
    }
    other.transaction(id).await.refused(404, "0007");
    bank.refuses(other.act(id, "commit"), 404, "0007").await;
    bank.refuses(other.pay("wallet", "shop", 1), 422, "0019").await;

    let mixed = bank.under(&format!("{ORGANIZATIONS}/{}/ledgers/{}", other.organization, bank.ledger));
    mixed.get("").await.refused(404, "0007");
    mixed.post("/assets", gold()).await.refused(404, "0037");
    bank.refuses(mixed.post("/transactions/json", transfer("wallet", "shop", 1)), 404, "0007").await;

    other.account("wallet").await;
    assert_eq!(other.balance("wallet").await, ["0", "0"]);
}

async fn blocked_and_inactive_accounts_do_not_transact(shape: Shape) {
    let bank = Bank::open(shape).await;
    for (alias, bar) in [("blocked", json!({"blocked": true})), ("inactive", json!({"status": {"code": "INACTIVE"}}))] {
        bank.post("/accounts", with(&account(alias), bar)).await.created();
        for request in [bank.pay("wallet", alias, 1), bank.hold("wallet", alias, 1), bank.pay(alias, "shop", 1)] {
            bank.refuses(request, 400, "0024").await;
        }
        assert_eq!(bank.balance(alias).await, ["0", "0"]);
    }
}
