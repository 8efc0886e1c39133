//! A delete never hides money, and never leaves something pointing at nothing.

use harness::client::{Book, EXTERNAL, transfer};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, at_once, with};
use crate::lookup::{account_id, account_path, add_balance, all, balance_path, between, ids, in_asset, lend};

on_shapes!([Embedded, Async]: money_keeps_its_place, what_is_in_use_stays, a_delete_and_a_payment_cannot_both_win);
on_shapes!(all: money_between_external_accounts_keeps_their_asset);

async fn money_keeps_its_place(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let stays = async |bank: &Bank, alias| {
        bank.refuses(bank.delete(&account_path(bank, alias).await), 400, "0012").await;
        bank.refuses(bank.delete(&balance_path(bank, alias).await), 400, "0093").await;
    };
    bank.pay("wallet", "shop", 5).await.created();
    stays(&bank, "shop").await;
    let hold = bank.hold("shop", "wallet", 5).await.created();
    stays(&bank, "shop").await;
    lend(&bank, "fees", None).await.await.expect(200);
    bank.pay("fees", "wallet", 1).await.created();
    stays(&bank, "fees").await;
    // Now the figures are in no cache.
    bank.server.restart().await;
    stays(&bank, "wallet").await;

    let external = account_path(&bank, EXTERNAL).await;
    bank.refuses(bank.delete(&external), 400, "0074").await;
    bank.refuses(bank.patch(&external, json!({"name": "Mine"})), 400, "0074").await;
    let (asset, organization) = (&ids(&bank, "/assets").await[0], format!("/v1/organizations/{}", bank.organization));
    for request in [bank.delete(&format!("/assets/{asset}")), bank.delete(""), bank.under("").delete(&organization)] {
        bank.refuses(request, 409, "P006").await;
    }

    add_balance(&bank, "shop#tips", json!({})).await.await.created();
    let tips = bank.send(with(&between("wallet", "shop#tips", 2), json!({"pending": true}))).await.created();
    bank.delete(&balance_path(&bank, "shop#tips").await).await.expect(204);
    // A new balance of the same name is not the one that the hold was made out to.
    add_balance(&bank, "shop#tips", json!({})).await.await.created();
    bank.refuses(bank.act(&tips, "commit"), 422, "0019").await;
    bank.act(&tips, "cancel").await.created();

    bank.act(&hold, "commit").await.created();
    let (account, balance) = (account_path(&bank, "shop").await, balance_path(&bank, "shop").await);
    let operations = format!("{account}/operations");
    bank.get(&operations).await.expect(200);
    bank.delete(&account).await.expect(204);
    bank.get(&balance).await.refused(404, "0007");
    bank.get(&operations).await.refused(404, "0007");
    bank.pay("wallet", "shop", 1).await.refused(422, "0019");
    bank.account("shop").await;
    bank.act(&hold, "revert").await.refused(422, "0019");
    bank.pay("wallet", "shop", 3).await.created();
    assert_eq!(bank.funds().await, ["98", "3", "0"]);
    bank.audit(6).await;
}

async fn what_is_in_use_stays(shape: Shape) {
    let bank = Bank::open(shape).await;
    let root = bank.under("/v1/organizations");
    let make = async |collection: &str, body| {
        let id = bank.post(collection, body).await.created();
        (format!("{collection}/{id}"), id)
    };
    let euro = json!({"name": "Euro", "type": "currency", "code": "EUR"});
    let (asset, _) = make("/assets", euro.clone()).await;
    let (portfolio, portfolio_id) = make("/portfolios", json!({"name": "Retail"})).await;
    let (segment, segment_id) = make("/segments", json!({"name": "North"})).await;
    let (parent, parent_id) = make("/accounts", json!({"assetCode": "EUR", "type": "deposit"})).await;
    let child = json!({"assetCode": "EUR", "type": "deposit",
        "parentAccountId": parent_id, "portfolioId": portfolio_id, "segmentId": segment_id});
    let (child, _) = make("/accounts", child).await;
    for path in [&parent, &portfolio, &segment, &asset] {
        bank.delete(path).await.refused(409, "P006");
    }
    let old_external = account_id(&bank, "@external/EUR").await;
    for path in [&child, &parent, &portfolio, &segment, &asset] {
        bank.delete(path).await.expect(204);
    }
    bank.get("/accounts/external/EUR").await.refused(404, "0085");
    bank.post("/accounts", json!({"assetCode": "EUR", "type": "deposit"})).await.refused(404, "0034");
    make("/assets", euro).await;
    assert_ne!(account_id(&bank, "@external/EUR").await, old_external);
    assert_eq!(all(&bank, "/accounts/external/EUR/balances").await.len(), 1);

    for takes_the_organization in [false, true] {
        let book = Book::open(&bank.server).await;
        let organization = format!("/{}", book.organization);
        let branch = json!({"legalName": "Branch", "legalDocument": "2", "parentOrganizationId": book.organization});
        let branch = root.post("", branch).await.created();
        root.delete(&organization).await.refused(409, "P006");
        root.delete(&format!("/{branch}")).await.expect(204);

        book.account("till").await;
        book.act(&book.fund("till", 1).await.created(), "revert").await.created();
        if takes_the_organization { root.delete(&organization) } else { book.delete("") }.await.expect(204);
        book.get("").await.refused(404, "0007");
        book.fund("till", 2).await.refused(404, "0007");
    }
    bank.audit(1).await;
}

async fn money_between_external_accounts_keeps_their_asset(shape: Shape) {
    let bank = Bank::open(shape).await;
    let euro = bank.post("/assets", json!({"name": "Euro", "type": "currency", "code": "EUR"})).await.created();
    for alias in ["nostro", "vostro"] {
        bank.post("/accounts", json!({"assetCode": "EUR", "type": "external", "alias": alias})).await.created();
    }
    let pay = |value| bank.send(in_asset(&transfer("nostro", "vostro", value), "EUR"));
    pay(5).await.created();
    bank.delete(&format!("/assets/{euro}")).await.refused(400, "0012");
    pay(2).await.created();
    assert_eq!([bank.available("nostro").await, bank.available("vostro").await], ["7", "-7"]);
    bank.audit(3).await;
}

async fn a_delete_and_a_payment_cannot_both_win(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (there, _replica) = bank.elsewhere(shape).await;
    let mut paid = 0;
    for round in 0..8 {
        let till = format!("till{round}");
        let path = format!("/accounts/{}", bank.account(&till).await);
        let replies = at_once([there.delete(&path), bank.pay("wallet", &till, 1)]).await;
        let seen = [&replies[0], &replies[1]].map(|reply| (reply.status, reply.code()));
        assert!(seen == [(204, ""), (422, "0019")] || seen == [(400, "0012"), (201, "")], "{seen:?}");
        paid += usize::from(replies[1].status == 201);

        let segment = bank.post("/segments", json!({"name": till})).await.created();
        let member = json!({"assetCode": "USD", "type": "deposit", "segmentId": segment});
        let replies = at_once([there.delete(&format!("/segments/{segment}")), bank.post("/accounts", member)]).await;
        let seen = [replies[0].status, replies[1].status];
        assert!(seen == [204, 404] || seen == [409, 201], "{seen:?}");
    }
    assert_eq!(bank.available("wallet").await, (100 - paid).to_string());
    bank.audit(1 + paid).await;
}
