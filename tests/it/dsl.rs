//! Transactions uploaded as a file in Midaz's DSL.

use harness::client::Request;
use harness::server::Shape;
use reqwest::Method;
use serde_json::json;

use crate::bank::{Bank, assert_includes, operations};
use crate::lookup::id;

on_shapes!([Embedded]: a_file_posts_what_it_says_or_nothing);

const SALE: &str = r#"
(transaction V1
  (chart-of-accounts-group-name SALES) (description "Two (2) coffees") (code C-7) (pending false)
  (metadata (table T4) (waiter ana))
  (send USD 1250|2
    (source (from wallet :amount USD 125|1 (description "Card") (chart-of-accounts 2100) (metadata (last4 0042))))
    (distribute (to fees :share 10 :of 20) (to shop :remaining))))
"#;

pub fn with_file(request: Request, name: &str, script: &str) -> Request {
    let part = format!("Content-Disposition: form-data; name=\"dsl\"; filename=\"{name}\"\r\n\r\n{script}");
    request.header("Content-Type", "multipart/form-data; boundary=cut").body(format!("--cut\r\n{part}\r\n--cut--\r\n"))
}

async fn a_file_posts_what_it_says_or_nothing(shape: Shape) {
    let bank = Bank::open(shape).await;
    let upload = |name, script: &str| with_file(bank.request(Method::POST, "/transactions/dsl"), name, script);
    let reply = upload("sale.gold", SALE).key("sale").await;
    assert_ne!(reply.header("Deprecation"), "", "{reply}");
    let sale = reply.expect(201);
    assert_eq!(operations(&sale), ["fees CREDIT 0.25", "shop CREDIT 12.25", "wallet DEBIT 12.5"]);
    let labels =
        json!({"description": "Two (2) coffees", "chartOfAccountsGroupName": "SALES", "metadata": {"table": "T4"}});
    assert_includes(&sale, &labels);
    let labels = json!({"description": "Card", "chartOfAccounts": "2100", "metadata": {"last4": "0042"}});
    assert_includes(&sale["operations"][2], &labels);
    assert_eq!(upload("again.gold", SALE).key("sale").await.created(), id(&sale));

    let edited = |old, new| upload("sale.gold", &SALE.replace(old, new));
    assert_eq!(operations(&edited("pending false", "pending true").await.expect(201)), ["wallet ON_HOLD 12.5"]);
    for (request, status, code) in [
        (upload("sale.json", SALE), 400, "0048"),
        (upload("sale.gold", ""), 400, "0049"),
        (upload("sale.gold", &"(".repeat(100_000)), 400, "0048"),
        (upload("sale.gold", &SALE.repeat(2)), 400, "0048"),
        (edited("))))", ")))"), 400, "0048"),
        (edited("1250|2", "$total|2"), 400, "0048"),
        (edited("1250|2", "1251|31"), 400, "0094"),
        (edited("1250|2", "1250|1"), 400, "0073"),
        (edited("to shop", "to stranger"), 422, "0019"),
        (edited("Card", "Card\0"), 400, "0047"),
        (edited("Card", "Cash").key("sale"), 409, "0084"),
    ] {
        bank.refuses(request, status, code).await;
    }
    // Midaz's Go SDK sends the bare text.
    let bare = bank.request(Method::POST, "/transactions/dsl").header("Content-Type", "text/plain").body(SALE);
    assert_eq!(operations(&bare.await.expect(201)), operations(&sale));
    bank.audit(4).await;
}
