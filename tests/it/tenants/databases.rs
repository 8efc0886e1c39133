//! A tenant with a PostgreSQL database of its own.

use std::fs;

use harness::client::{Book, Credentials, until};
use harness::proxy::Proxy;
use harness::server::Shape;

use super::{customer, platform};

on_shapes!([Embedded, Redis]: a_tenants_own_database_holds_its_books_and_fails_alone);

async fn a_tenants_own_database_holds_its_books_and_fails_alone(shape: Shape) {
    let main = platform(shape).await.with("TENANT_SECRETS_DIR", ".");
    let own = main.neighbour().await;
    let proxy = Proxy::to(own.setting("DATABASE_URL")).await;
    fs::write(main.folder().join("ACME_DB"), proxy.url()).expect("a file");
    let credentials = Credentials::of_new_tenant(&main, "acme --database-secret ACME_DB").await;
    main.run(&["migrate"]).await.success();
    assert_eq!(own.sql("SELECT count(*) FROM postings").await, "0");
    let registry = main.sql("SELECT * FROM tenants").await;
    assert!(registry.contains("ACME_DB") && !registry.contains("127.0.0.1"), "{registry}");

    let mut server = main.start().await;
    let book = Book::open_as(&credentials.login(&server).await).await;
    book.account("wallet").await;
    book.fund("wallet", 70).await.created();
    let (_, other) = customer(&server, "other").await;
    other.fund("wallet", 1).await.created();
    for (database, book, amount) in [(&own, &book, "70"), (&main, &other, "1")] {
        let rows = database.sql("SELECT (SELECT count(*) FROM organizations), amount FROM postings").await;
        assert_eq!((rows, book.available("wallet").await), (format!("1|{amount}"), amount.into()));
    }

    proxy.cut();
    let payment = book.fund("wallet", 7).key("in the outage");
    assert_eq!(payment.clone().await.status, 503);
    other.fund("wallet", 2).await.created();
    server.restart().await;
    other.fund("wallet", 3).await.created();
    server.client().get("/readyz").await.expect(200);

    proxy.mend();
    until("the tenant is served again", async || payment.clone().await.status == 201).await;
    assert_eq!(book.available("wallet").await, "77");
    main.verify().await;
    own.sql("UPDATE postings SET amount = '1'").await;
    let outcome = main.run(&["verify"]).await;
    assert!(outcome.status.code() == Some(1) && outcome.stdout.contains(&book.ledger), "{outcome}");
}

#[tokio::test]
async fn a_database_with_other_tenants_ledgers_is_not_a_tenants_own() {
    // With one thread, the refusal is logged right after sqlx has asked whether to log a notice of the migration.
    // That question must not cost the log its next line.
    let main = platform(Shape::Postgres).await.with("TOKIO_WORKER_THREADS", 1);
    let copy = main.neighbour().await;
    Book::open(&copy.start().await).await;
    let secrets =
        [("TENANT_SECRET_MAIN", main.setting("DATABASE_URL")), ("TENANT_SECRET_COPY", copy.setting("DATABASE_URL"))];
    let server = main.with_all(secrets).start().await;

    let outcome = server.installation().run(&["tenant", "create", "twin", "--database-secret", "MAIN"]).await;
    assert!(outcome.stderr.contains("names the main database"), "{outcome}");
    Credentials::of_new_tenant(server.installation(), "heir --database-secret COPY").await;
    until("the copy is refused", async || server.log().contains("ledgers of the tenant `default`")).await;
}
