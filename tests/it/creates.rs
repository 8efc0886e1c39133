//! Many accounts at once: concurrent requests that share a commit, and batches.

use std::time::Duration;

use futures_util::future::{join, join_all};
use harness::client::{Book, Feed, Request, until};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, UNKNOWN_ID, assert_includes, at_once, tally, text, with};
use crate::lookup::{account_id, count, id, lines};

on_shapes!([Embedded, Postgres]:
    concurrent_creates_have_their_own_answers,
    each_item_of_a_batch_has_its_own_result,
    an_atomic_batch_creates_all_or_none,
    clients_that_hang_up_leave_whole_accounts,
);
on_shapes!([Redis]: batches_with_the_same_aliases_do_not_wait_for_each_other);
on_shapes!([Postgres]: creates_share_commits_and_a_row_that_fails_spoils_no_other);
on_shapes!([Embedded]: a_batch_is_bounded);

const RESULT: &str = "status account/alias error/code";

fn account(alias: impl ToString) -> Value {
    json!({"assetCode": "USD", "type": "deposit", "alias": alias.to_string()})
}

fn batch(book: &Book, atomic: bool, accounts: &[Value]) -> Request {
    book.post("/accounts/batch", json!({"atomic": atomic, "accounts": accounts}))
}

/// The aliases in the feed's new events of one type, sorted.
fn aliases_in(events: &[Value], kind: &str) -> Vec<String> {
    let of_kind = events.iter().filter(|event| event["type"] == kind);
    let mut aliases = Vec::from_iter(of_kind.map(|event| text(&event["payload"]["alias"]).to_owned()));
    aliases.sort();
    aliases
}

async fn feed_from_now(book: &Book) -> Feed {
    let mut feed = Feed::of(book);
    feed.read().await;
    feed
}

async fn concurrent_creates_have_their_own_answers(shape: Shape) {
    let bank = Bank::open(shape).await;
    let other = Book::open(&bank.server).await;
    let mut feed = feed_from_now(&bank).await;
    let body = |number: usize| match number % 4 {
        0 => account("twin"),
        1 => with(&account(format!("bad{number}")), json!({"assetCode": "EUR"})),
        _ => with(&account(format!("good{number}")), json!({"metadata": {"number": number}})),
    };
    let here = at_once((0..80).map(|number| bank.post("/accounts", body(number))));
    let (replies, elsewhere) = join(here, at_once(vec![other.post("/accounts", account("twin")); 8])).await;
    assert_eq!(tally(&replies), ["41 x 201", "20 x 404 0034", "19 x 409 0020"]);
    assert_eq!(tally(&elsewhere), ["1 x 201", "7 x 409 0020"]);

    let mut aliases = Vec::new();
    for (number, reply) in replies.iter().enumerate().filter(|(_, reply)| reply.status == 201) {
        assert_includes(&reply.body, &with(&body(number), json!({"ledgerId": bank.ledger})));
        assert_eq!(bank.get(&format!("/accounts/{}", id(&reply.body))).await.expect(200), reply.body);
        aliases.push(text(&reply.body["alias"]).to_owned());
    }
    aliases.sort();
    let events = feed.read().await;
    assert_eq!(aliases_in(&events, "account.created"), aliases);
    assert_eq!(aliases_in(&events, "balance.created"), aliases);
    assert_eq!(lines(&bank.get("/accounts?metadata.number=7").await.expect(200)["items"], "alias"), ["good7"]);
    bank.pay("wallet", "good7", 1).await.created();
}

async fn each_item_of_a_batch_has_its_own_result(shape: Shape) {
    let bank = Bank::open(shape).await;
    bank.post("/assets", json!({"name": "Euro", "type": "currency", "code": "EUR"})).await.created();
    let parent = account_id(&bank, "wallet").await;
    let stranger = Book::open(&bank.server).await.account("stranger").await;
    let segment = bank.post("/segments", json!({"name": "North"})).await.created();
    let portfolio = bank.post("/portfolios", json!({"name": "Retail", "entityId": "ana"})).await.created();
    let links = json!({"parentAccountId": parent, "segmentId": segment, "portfolioId": portfolio});
    let (items, expected): (Vec<_>, Vec<_>) = [
        (with(&account("child"), with(&links, json!({"metadata": {"tier": 3}}))), "201 child -"),
        (account("plain"), "201 plain -"),
        (with(&account("plain"), json!({"name": "Second"})), "409 - 0020"),
        (account("wallet"), "409 - 0020"),
        (json!({"alias": "untyped", "assetCode": "USD"}), "400 - 0009"),
        (json!(7), "400 - 0094"),
        (with(&account("a"), json!({"parentAccountId": stranger})), "400 - 0029"),
        (with(&account("a"), json!({"parentAccountId": parent, "assetCode": "EUR"})), "400 - 0030"),
        (with(&account("a"), json!({"segmentId": UNKNOWN_ID})), "404 - 0036"),
        (with(&account("a"), json!({"portfolioId": UNKNOWN_ID})), "404 - 0035"),
        (account("a"), "201 a -"),
    ]
    .into_iter()
    .unzip();
    let results = batch(&bank, false, &items).await.expect(201)["results"].take();
    assert_eq!(lines(&results, RESULT), expected);
    assert_includes(&results[0]["account"], &with(&links, json!({"entityId": "ana"})));
    for created in [0, 1, 10].map(|index| &results[index]["account"]) {
        assert_eq!(bank.get(&format!("/accounts/{}", id(created))).await.expect(200), *created);
    }

    let again = batch(&bank, false, &items[..2]).await.expect(200);
    assert_eq!(lines(&again["results"], RESULT), ["409 - 0020"; 2]);
}

async fn an_atomic_batch_creates_all_or_none(shape: Shape) {
    let bank = Bank::open(shape).await;
    let mut feed = feed_from_now(&bank).await;
    let before = count(&bank, "/accounts").await;
    for (refused, status, code) in [
        (account("wallet"), 409, "0020"),
        (account("first"), 409, "0020"),
        (with(&account("euros"), json!({"assetCode": "EUR"})), 404, "0034"),
        (json!({"assetCode": "USD"}), 400, "0009"),
    ] {
        let error = batch(&bank, true, &[account("first"), refused, json!({})]).await.refused(status, code);
        assert_eq!(error["position"], 1);
    }
    assert_eq!((count(&bank, "/accounts").await, feed.read().await.len()), (before, 0));

    let aliases = Vec::from_iter((0..1000).rev().map(|number| format!("n{number}")));
    let tagged = aliases.iter().map(|alias| with(&account(alias), json!({"metadata": {"load": "first"}})));
    let answer = batch(&bank, true, &Vec::from_iter(tagged)).await.expect(201);
    assert_eq!(lines(&answer["results"], "account/alias"), aliases);
    assert_eq!(count(&bank, "/accounts?metadata.load=first").await, 1000);
    assert_eq!(feed.read().await.len(), 2000);
    bank.pay("wallet", "n999", 1).await.created();
}

async fn clients_that_hang_up_leave_whole_accounts(shape: Shape) {
    let bank = Bank::open(shape).await;
    let mut feed = feed_from_now(&bank).await;
    let request = |number| bank.post("/accounts", account(number));
    let impatient = (0..60).map(|number| request(number).timeout(Duration::from_millis(number)).attempt());
    let (_, patient) = join(join_all(impatient), at_once((60..80).map(request))).await;
    assert_eq!(tally(&patient), ["20 x 201"]);

    for reply in at_once((0..60).map(request)).await {
        assert!(matches!(reply.status, 201 | 409), "{reply}");
    }
    let mut aliases = Vec::from_iter((0..80).map(|number| number.to_string()));
    aliases.sort();
    let events = feed.read().await;
    assert_eq!(aliases_in(&events, "account.created"), aliases);
    assert_eq!(aliases_in(&events, "balance.created"), aliases);
}

async fn batches_with_the_same_aliases_do_not_wait_for_each_other(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (elsewhere, _replica) = bank.elsewhere(shape).await;
    // Slow inserts make the two overlap. In opposite orders, each would come to a row that the other has not committed.
    let slow = "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql \
        AS $$ BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END $$; \
        CREATE TRIGGER slow BEFORE INSERT ON accounts FOR EACH ROW EXECUTE FUNCTION slow()";
    bank.installation().sql(slow).await;
    let forward = Vec::from_iter((0..30).map(account));
    let backward = Vec::from_iter((0..30).rev().map(account));
    let replies = at_once([batch(&bank, true, &forward), batch(&elsewhere, true, &backward)]).await;
    assert_eq!(tally(&replies), ["1 x 201", "1 x 409 0020"]);
}

async fn creates_share_commits_and_a_row_that_fails_spoils_no_other(shape: Shape) {
    let bank = Bank::open(shape).await;
    let other = Book::open(&bank.server).await;
    let sql = async |statement: &str| bank.installation().sql(statement).await;
    // This ledger's inserts wait until the test lets them go, and so its later requests pile up.
    sql(&format!(
        "CREATE TABLE go (); ALTER TABLE accounts ADD CHECK (alias <> 'poison'); \
         CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN \
         WHILE NOT EXISTS (TABLE go) LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN NEW; END $$; \
         CREATE TRIGGER wait BEFORE INSERT ON accounts FOR EACH ROW WHEN (NEW.ledger_id = '{}') \
         EXECUTE FUNCTION wait()",
        bank.ledger
    ))
    .await;
    let piled_up = async |aliases: Vec<String>| {
        sql("DELETE FROM go").await;
        let release = async {
            let waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
            until("an insert waits", async || sql(&format!("SELECT EXISTS ({waiting})")).await == "t").await;
            other.account(&aliases[0]).await;
            sql("INSERT INTO go DEFAULT VALUES").await;
        };
        tally(&join(at_once(aliases.iter().map(|alias| bank.post("/accounts", account(alias)))), release).await.0)
    };

    assert_eq!(piled_up((0..40).map(|number| format!("a{number}")).collect()).await, ["40 x 201"]);
    let commits = sql("SELECT count(DISTINCT xmin::text) FROM accounts WHERE alias LIKE 'a%'").await;
    assert!(commits.parse::<u32>().expect("a count") < 20, "{commits} commits");

    let aliases = (0..40).map(|number| if number == 30 { "poison".into() } else { format!("b{number}") });
    assert_eq!(piled_up(aliases.collect()).await, ["39 x 201", "1 x 500 P500"]);
}

async fn a_batch_is_bounded(shape: Shape) {
    let bank = Bank::open(shape).await;
    for size in [0, 1001] {
        batch(&bank, false, &Vec::from_iter((0..size).map(account))).await.refused(400, "0047");
    }
    let accounts = [account("new")];
    bank.post("/accounts/batch", json!({"accounts": accounts})).await.refused(400, "0009");
    let unknown_option = json!({"atomic": true, "accounts": accounts, "dryRun": true});
    bank.post("/accounts/batch", unknown_option).await.refused(400, "0053");
    bank.get("/accounts/alias/new").await.expect(404);
}
