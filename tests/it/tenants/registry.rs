//! Creating, suspending and deleting tenants, on the command line and through the admin API.

use futures_util::future::join_all;
use harness::client::Credentials;
use harness::server::Shape;
use reqwest::Method;
use serde_json::json;

use super::{comes_to, customer, knock, platform};
use crate::bank::{assert_includes, column};

on_shapes!([Embedded, Postgres]: the_command_line_keeps_the_registry, the_admin_api_keeps_the_registry);

async fn the_command_line_keeps_the_registry(shape: Shape) {
    let installation = platform(shape).await;
    let early = Credentials::of_new_tenant(&installation, "early --id e1").await;
    let server = installation.start().await;
    knock(&early.login(&server).await).await.expect(200);
    let (_, late) = customer(&server, "late").await;
    let listed = async || json!({"items": installation.registry("list").await});
    assert_eq!(column(&listed().await, "name"), ["default", "early", "late"]);

    installation.registry("delete late").await;
    comes_to(&late, 403, "0131").await;
    assert_eq!(installation.sql("SELECT count(*) FROM ledgers").await, "1", "its books stay");
    for wrong in ["create early", "create x --id e1", "create x --id a.b", "resume late", "delete default"] {
        let outcome = installation.run(&["tenant"].into_iter().chain(wrong.split(' ')).collect::<Vec<_>>()).await;
        assert_eq!(outcome.status.code(), Some(1), "{wrong}: {outcome}");
    }
    assert_eq!(column(&listed().await, "name"), ["default", "early"]);

    let namesake = Credentials::of_new_tenant(&installation, "late").await.login(&server).await;
    assert_eq!(knock(&namesake).await.expect(200)["items"], json!([]));
}

async fn the_admin_api_keeps_the_registry(shape: Shape) {
    let installation = platform(shape).await;
    let admin = Credentials::of_new_client(&installation, "--admin").await;
    let server = installation.start().await;
    let admin = admin.login(&server).await.under("/v1/admin/tenants");
    let first = Credentials::read(&admin.post("", json!({"name": "Acme", "id": "acme"})).await.expect(201));
    admin.post("", json!({"name": "Acme"})).await.refused(409, "P004");
    admin.post("", json!({"name": "B", "databaseSecret": "../secret"})).await.refused(400, "0047");
    assert_eq!(column(&admin.get("?sort_order=asc").await.expect(200), "id"), ["acme", "default"]);
    admin.request(Method::PUT, "/acme/quota").body(r#"{"requestsInFlight": 9}"#).await.expect(200);
    assert_includes(&admin.get("/acme").await.expect(200), &json!({"status": "active", "requestsInFlight": 9}));

    admin.post("/acme/clients", json!({"scope": "tenants:admin"})).await.refused(400, "0047");
    let second = Credentials::read(&admin.post("/acme/clients", json!({"scope": "*:read"})).await.expect(201));
    assert_eq!(
        column(&admin.get("/acme/clients?sort_order=asc").await.expect(200), "scope"),
        ["*:read *:write", "*:read"]
    );
    let (staying, leaving) = (first.login(&server).await, second.login(&server).await);
    let client = format!("/acme/clients/{}", second.client);
    for (method, path, statuses) in [
        (Method::POST, "/acme/suspend", [403, 403]),
        (Method::POST, "/acme/resume", [200, 200]),
        (Method::POST, &format!("{client}/suspend"), [200, 401]),
        (Method::POST, &format!("{client}/resume"), [200, 200]),
        (Method::POST, &format!("{client}/rotate"), [200, 401]),
        (Method::DELETE, &client, [200, 401]),
        (Method::DELETE, "/acme", [403, 401]),
    ] {
        admin.request(method.clone(), path).await.expect(if method == Method::DELETE { 204 } else { 200 });
        assert_eq!([knock(&staying).await.status, knock(&leaving).await.status], statuses, "after {method} {path}");
    }
    admin.get("/acme").await.refused(404, "0007");
    admin.post("", json!({"name": "Heir", "id": "acme"})).await.refused(409, "P004");
}

#[tokio::test]
async fn the_admin_api_takes_a_tenants_name_for_its_id() {
    let server = platform(Shape::Embedded).await.start().await;
    let admin = Credentials::of_new_client(server.installation(), "--admin").await;
    let admin = admin.login(&server).await.under("/v1/admin/tenants");
    for (name, id) in [("São João A/S", "t1"), ("other", "t2")] {
        admin.post("", json!({"name": name, "id": id})).await.expect(201);
    }
    for ambiguous in [json!({"name": "t1"}), json!({"name": "third", "id": "other"})] {
        admin.post("", ambiguous).await.refused(409, "P004");
    }

    let tenant = "/S%C3%A3o%20Jo%C3%A3o%20A%2FS";
    assert_eq!(admin.get(tenant).await.expect(200)["id"], "t1");
    let quota = admin.put(&format!("{tenant}/quota"), json!({"requestsInFlight": 9})).await.expect(200);
    assert_includes(&quota, &json!({"id": "t1", "requestsInFlight": 9}));
    let credentials = Credentials::read(&admin.post(&format!("{tenant}/clients"), "{}").await.expect(201));
    knock(&credentials.login(&server).await).await.expect(200);
    assert_eq!(column(&admin.get(&format!("{tenant}/clients")).await.expect(200), "tenantId"), ["t1", "t1"]);

    let client = format!("{tenant}/clients/{}", credentials.client);
    for (path, expected) in [
        (format!("{client}/suspend"), json!({"tenantId": "t1", "status": "suspended"})),
        (format!("{client}/resume"), json!({"tenantId": "t1", "status": "active"})),
        (format!("{client}/rotate"), json!({"tenantId": "t1", "clientId": credentials.client})),
        (format!("{tenant}/suspend"), json!({"id": "t1", "status": "suspended"})),
        (format!("{tenant}/resume"), json!({"id": "t1", "status": "active"})),
    ] {
        assert_includes(&admin.request(Method::POST, &path).await.expect(200), &expected);
    }
    admin.delete(&format!("/other/clients/{}", credentials.client)).await.refused(404, "0007");
    admin.delete(&client).await.expect(204);
    admin.delete(tenant).await.expect(204);
    admin.get("/t1").await.refused(404, "0007");
}

#[tokio::test]
async fn a_suspension_holds_on_every_replica() {
    let installation = platform(Shape::Redis).await;
    let (first, second) = tokio::join!(installation.start(), installation.start());
    let ((credentials, book), (_, other)) = (customer(&first, "acme").await, customer(&first, "other").await);
    let books = [book.on(&second), book];
    books[0].fund("wallet", 1).await.created();

    installation.registry("suspend acme").await;
    join_all(books.iter().map(|book| comes_to(book, 403, "0131"))).await;
    books[0].fund("wallet", 10).await.refused(403, "0131");
    credentials.ask(&first.client()).await.refused(403, "0131");
    other.on(&second).fund("wallet", 1).await.created();

    installation.registry("resume acme").await;
    join_all(books.iter().map(|book| comes_to(book, 200, ""))).await;
    assert_eq!(books[1].available("wallet").await, "1");
}
