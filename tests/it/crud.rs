//! One suite of create, read, patch, delete, count and list, run against every kind of entity.

use harness::client::{Book, Client, Request};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, UNKNOWN_ID, assert_includes, at_once, tally, with};
use crate::lookup::{all, assert_pages, count, id, ids};

on_shapes!([Embedded, Async]: every_kind_keeps_the_same_rules);

struct Kind {
    collection: &'static str,
    /// The field that names an entity, and one that cannot be patched.
    name: &'static str,
    fixed: &'static str,
    /// The codes for an unknown id, and for a name that is in use if it must be unique.
    missing: &'static str,
    taken: Option<&'static str>,
    is_counted: bool,
}

#[rustfmt::skip]
const KINDS: [Kind; 9] = {
    const PLAIN: Kind =
        Kind { collection: "", name: "name", fixed: "id", missing: "0007", taken: None, is_counted: true };
    const ROUTE: Kind = Kind { name: "title", is_counted: false, ..PLAIN };
    [
        Kind { collection: "organizations", name: "legalName", fixed: "legalDocument", ..PLAIN },
        Kind { collection: "ledgers", taken: Some("0002"), ..PLAIN },
        Kind { collection: "assets", fixed: "code", taken: Some("0003"), ..PLAIN },
        Kind { collection: "portfolios", ..PLAIN },
        Kind { collection: "segments", taken: Some("0015"), ..PLAIN },
        Kind { collection: "accounts", fixed: "alias", ..PLAIN },
        Kind { collection: "account-types", fixed: "keyValue", missing: "0109", is_counted: false, ..PLAIN },
        Kind { collection: "operation-routes", fixed: "operationType", missing: "0101", ..ROUTE },
        Kind { collection: "transaction-routes", missing: "0105", ..ROUTE },
    ]
};

async fn every_kind_keeps_the_same_rules(shape: Shape) {
    let bank = Bank::open(shape).await;
    let stranger = Book::open(&bank.server).await;
    let route = json!({"title": "Either way", "operationType": "bidirectional"});
    let route = bank.post("/operation-routes", route).await.created();
    for kind in &KINDS {
        let suite = Suite { kind, client: kind.client(&bank), route: &route };
        suite.a_patch_changes_only_what_it_names().await;
        suite.a_deleted_one_is_gone_and_frees_its_name().await;
        suite.metadata_filters_combine_page_and_follow_patches().await;
        suite.a_name_is_taken_once().await;
        if kind.collection != "organizations" {
            suite.is_out_of_reach_of(&kind.client(&stranger)).await;
        }
    }
    bank.audit(1).await;
}

impl Kind {
    fn client(&self, book: &Book) -> Client {
        book.under(&match self.collection {
            "organizations" => "/v1/organizations".into(),
            "ledgers" => format!("/v1/organizations/{}/ledgers", book.organization),
            collection => format!("{}/{collection}", book.prefix()),
        })
    }
}

struct Suite<'a> {
    kind: &'a Kind,
    client: Client,
    route: &'a str,
}

impl Suite<'_> {
    /// A valid body that clashes with no other.
    fn body(&self, fields: Value) -> Value {
        let word: String = (0..12).map(|_| fastrand::uppercase()).collect();
        let required = match self.kind.collection {
            "organizations" => json!({"legalDocument": "7"}),
            "assets" => json!({"type": "others", "code": word}),
            "accounts" => json!({"assetCode": "USD", "type": "deposit", "alias": word}),
            "account-types" => json!({"keyValue": word}),
            "operation-routes" => json!({"operationType": "source"}),
            "transaction-routes" => json!({"operationRoutes": [self.route]}),
            _ => json!({}),
        };
        with(&with(&required, json!({self.kind.name: word})), fields)
    }

    fn create(&self, fields: Value) -> Request {
        self.client.post("", self.body(fields))
    }

    async fn a_patch_changes_only_what_it_names(&self) {
        let Self { client, kind: Kind { name, fixed, .. }, .. } = self;
        let mut expected = self.create(json!({"metadata": {"a": "1", "b": 2}})).await.expect(201);
        let path = format!("/{}", id(&expected));
        assert_eq!(client.get(&path).await.expect(200), expected);

        let long = json!({"a": "1", "c": 9_007_199_254_740_993_u64});
        for (patch, change) in [
            (json!({*name: "Second name"}), json!({*name: "Second name"})),
            (json!({*name: "", "metadata": {}}), json!({})),
            (json!({"metadata": {"b": null, "c": long["c"], "never": null}}), json!({"metadata": long})),
        ] {
            let patched = client.patch(&path, patch).await.expect(200);
            expected = with(&with(&expected, change), json!({"updatedAt": patched["updatedAt"]}));
            assert_eq!(patched, expected);
            assert_ne!(patched["updatedAt"], patched["createdAt"], "{patched}");
        }
        for (patch, code) in [
            (json!({*fixed: "OTHER"}), "0053"),
            (json!({*name: "n".repeat(257)}), "0047"),
            (json!({*name: 5}), "0094"),
            (json!({"metadata": {"a": {"b": 1}}}), "0067"),
            (json!({"metadata": {"a\0": 1}}), "0047"),
        ] {
            client.patch(&path, patch).await.refused(400, code);
        }
        assert_eq!(client.get(&path).await.expect(200), expected);

        let merges = at_once((0..6).map(|n| client.patch(&path, json!({"metadata": {format!("k{n}"): n}})))).await;
        assert_eq!(tally(&merges), ["6 x 200"]);
        let merged = with(&long, (0..6).map(|n| (format!("k{n}"), n)).collect());
        assert_eq!(client.get(&path).await.expect(200)["metadata"], merged, "{}", client.prefix());
        let cleared = client.patch(&path, json!({"metadata": null})).await.expect(200);
        assert!(cleared["metadata"].as_object().is_none_or(|keys| keys.is_empty()), "{cleared}");
    }

    async fn a_deleted_one_is_gone_and_frees_its_name(&self) {
        let Self { client, kind, .. } = self;
        let (body, mut expected) = (self.body(json!({})), ids(client, "").await);
        let gone = client.post("", &body).await.created();
        client.delete(&format!("/{gone}")).await.expect(204);
        for (id, status, code) in [(&*gone, 404, kind.missing), (UNKNOWN_ID, 404, kind.missing), ("7", 400, "0065")] {
            for request in by_id(client, id) {
                request.await.refused(status, code);
            }
        }
        expected.push(client.post("", &body).await.created());
        assert_eq!(ids(client, "").await, expected);
        if kind.is_counted {
            assert_eq!(count(client, "").await, expected.len(), "{}", client.prefix());
        }
    }

    async fn metadata_filters_combine_page_and_follow_patches(&self) {
        let client = &self.client;
        let mut made = Vec::new();
        for zone in ["n", "n", "s", "n", "north", "n", "n"] {
            made.push(self.create(json!({"metadata": {"team": "a&b ✓", "zone": zone}})).await.created());
        }
        self.create(json!({"metadata": {"team": "c", "zone": "n"}})).await.created();
        let query = "?metadata.team=a%26b%20✓&metadata.zone=n";
        assert_pages(client, query, &[0, 1, 3, 5, 6].map(|n| made[n].clone())).await;

        for (n, zone) in [(0, json!(null)), (2, json!("n")), (3, json!("s"))] {
            client.patch(&format!("/{}", made[n]), json!({"metadata": {"zone": zone}})).await.expect(200);
        }
        client.delete(&format!("/{}", made[5])).await.expect(204);
        assert_pages(client, query, &[1, 2, 6].map(|n| made[n].clone())).await;
        for query in ["?metadata.zone=w", "?metadata.zon=n", "?start_date=2001-01-01&end_date=2001-12-31"] {
            assert!(all(client, query).await.is_empty(), "{}{query}", client.prefix());
        }
    }

    async fn a_name_is_taken_once(&self) {
        let Some(code) = self.kind.taken else { return };
        let one_wins = |status| [format!("1 x {status}"), format!("5 x 409 {code}")];
        assert_eq!(tally(&at_once((0..6).map(|_| self.create(json!({"name": "Pair 1"})))).await), one_wins(201));

        // As SQL patterns, the first two would match the name above.
        let rivals = ["Pair_1", "Pair%", "a", "b", "c", "d"].map(|name| self.create(json!({"name": name})));
        let rename = |id: String| self.client.patch(&format!("/{id}"), json!({"name": "Prize"}));
        let renames = at_once(at_once(rivals).await.into_iter().map(|reply| rename(reply.created()))).await;
        assert_eq!(tally(&renames), one_wins(200));
        let winner = renames.iter().find(|reply| reply.status == 200).expect("a winner");
        assert_includes(&rename(id(&winner.body)).await.expect(200), &json!({"name": "Prize"}));
    }

    async fn is_out_of_reach_of(&self, stranger: &Client) {
        let made = self.create(json!({})).await.expect(201);
        for request in by_id(stranger, &id(&made)) {
            request.await.refused(404, self.kind.missing);
        }
        assert!(!ids(stranger, "").await.contains(&id(&made)));
        assert_eq!(self.client.get(&format!("/{}", id(&made))).await.expect(200), made);
    }
}

fn by_id(client: &Client, id: &str) -> [Request; 3] {
    let path = format!("/{id}");
    [client.get(&path), client.patch(&path, json!({"metadata": {"a": "b"}})), client.delete(&path)]
}
