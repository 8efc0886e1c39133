//! A query is honoured or refused. It is never answered as if a part of it had not been sent.

use harness::client::{Client, Credentials, transfer};
use harness::server::{Installation, Shape};
use reqwest::Method;
use serde_json::{Value, json};

use crate::bank::{Bank, UNKNOWN_ID, column, text, with};
use crate::lookup::{account_id, account_path, add_balance, asking, between, count, ids, lines};

on_shapes!([Embedded, Postgres]:
    what_the_sdks_send_is_honoured,
    metadata_is_found_whatever_its_type,
    names_are_found_in_any_case_and_script,
);

#[tokio::test]
async fn every_operation_refuses_an_unknown_an_empty_and_a_repeated_parameter() {
    let installation = Installation::embedded().with("MULTI_TENANT_ENABLED", true);
    let server = installation.start().await;
    let tenant = Credentials::of_new_tenant(&installation, "acme").await.login(&server).await;
    let admin = Credentials::of_new_client(&installation, "--admin").await.login(&server).await;
    let document = tenant.get("/openapi.json").await.expect(200);

    let mut tried = 0;
    for (template, item) in document["paths"].as_object().expect("paths") {
        // The query is judged before anything is looked up, so the ids need not exist.
        let parts = template.split('/').map(|part| if part.starts_with('{') { UNKNOWN_ID } else { part });
        let path = Vec::from_iter(parts).join("/");
        for (method, operation) in item.as_object().expect("operations") {
            let client = if operation["tags"][0] == "Admin" { &admin } else { &tenant };
            let method: Method = method.to_uppercase().parse().expect("a method");
            let mut queries = vec![("unheard_of", "unheard_of=1".to_owned()), ("unheard_of", "unheard_of=".into())];
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            for parameter in parameters.filter(|it| it["in"] == "query") {
                let name = text(&parameter["name"]);
                queries.extend((parameter["schema"]["type"] != "array").then(|| (name, format!("{name}=1&{name}=1"))));
                queries.extend((name != "cursor").then(|| (name, format!("{name}="))));
            }
            for (name, query) in queries {
                let reply = client.request(method.clone(), &format!("{path}?{query}")).await;
                assert_eq!(reply.status, 400, "{reply}");
                let is_named = reply.code() == "0082" && reply.body["fields"].get(name).is_some();
                assert!(is_named || method == Method::HEAD, "{reply}");
            }
            tried += 1;
        }
    }
    assert!(tried > 100, "only {tried} operations were found");
}

#[tokio::test]
async fn a_refusal_names_the_parameter_and_the_likely_one() {
    let bank = Bank::open(Shape::Embedded).await;
    let too_many_codes = format!("/asset-rates/from/USD?to={}EUR", "JPY,".repeat(1000));
    bank.pay("wallet", "shop", 5).await.created();
    let statement = format!("/reports/statement?account_id={}", account_id(&bank, "wallet").await);
    let first_page = bank.get(&format!("{statement}&limit=1")).await.expect(200);
    let next_page = asking(&statement, "cursor", text(&first_page["next_cursor"]));
    for (query, expected) in [
        (
            "/transactions?accountId=1",
            "`accountId` is not a query parameter of this route. The nearest is `account_id`.",
        ),
        ("/transactions?stauts=PENDING", "The nearest is `status`."),
        ("/transactions?status[ne]=PENDING", "The nearest is `status`."),
        ("/transactions?metadata[order]=7", "The nearest is `metadata.KEY`."),
        ("/transactions?per_page=5", "The nearest is `limit`."),
        ("/transactions?account_id=", "`account_id` is empty"),
        ("/transactions?orderBy=amount", "`orderBy` must be createdAt."),
        ("/transactions?sort_order=asc&orderDirection=desc", "`orderDirection` contradicts `sort_order`."),
        ("/accounts?page=3&offset=10", "`offset` contradicts `page`"),
        ("/accounts?cursor=abc", "`cursor` is not for this list"),
        ("/balances?metadata.order=7", "`metadata.order` is not a query parameter"),
        ("/reports/trial-balance?as_of=2020-01-01", "The nearest is `date`."),
        ("/reports/trial-balance?zone=UTC", "It takes `date`, `group_by`, `format`, `start_date`, `end_date`."),
        (&format!("{statement}&format=csv&limit=5"), "`limit` cannot go with CSV"),
        (&format!("{next_page}&format=csv"), "`cursor` cannot go with CSV"),
        (&format!("{next_page}&start_date=2020-01-01"), "`cursor` is from a report of another period."),
        ("/settings?verbose=1", "It takes none."),
        ("/events?type=,", "no type of event matches"),
        ("/asset-rates/from/USD?to=eur", "`to` must be codes in upper case"),
        (&too_many_codes, "`to` must have at most 1000 codes"),
    ] {
        let error = bank.get(query).await.refused(400, "0082");
        assert!(text(&error["message"]).contains(expected), "{query}: {error}");
    }

    let dry_run = bank.post("/transactions/json?dryRun=true", transfer("wallet", "shop", 1));
    let error = bank.refuses(dry_run, 400, "0082").await;
    assert!(text(&error["message"]).ends_with("Send `dryRun` in the body."), "{error}");
}

async fn what_the_sdks_send_is_honoured(shape: Shape) {
    let bank = Bank::open(shape).await;
    add_balance(&bank, "wallet#savings", json!({})).await.await.created();
    for (to, amount) in [("wallet#savings", 1), ("shop", 2), ("wallet#savings", 3)] {
        bank.send(between("wallet", to, amount)).await.created();
    }
    for (alias, name) in [("c", "édith"), ("a", "Ana"), ("b", "bruno")] {
        bank.post("/accounts", json!({"assetCode": "USD", "type": "loan", "alias": alias, "name": name}))
            .await
            .created();
    }
    let operations = format!("{}/operations", account_path(&bank, "wallet").await);
    for (list, query, field, expected) in [
        ("/transactions", "limit=2&page=2", "amount", "2 3"),
        ("/transactions", "limit=2&offset=1", "amount", "1 2"),
        ("/transactions", "limit=2&page=2&offset=2&cursor=", "amount", "2 3"),
        ("/transactions", "limit=3&offset=0&orderBy=createdAt&orderDirection=desc", "amount", "3 2 1"),
        ("/transactions", "status=APPROVED&startDate=2020-01-01&offset=3", "amount", "3"),
        ("/transactions", "endDate=2020-01-01", "amount", ""),
        ("/transactions", "offset=9999999999999999999", "amount", ""),
        (&operations, "limit=3&offset=2", "amount/value", "1 2 3"),
        (&operations, "limit=4&page=2&sortDirection=desc", "amount/value", "1 100"),
        (&operations, "offset=5000", "amount/value", ""),
        ("/accounts", "limit=2&offset=1", "alias", "wallet shop"),
        ("/accounts", "startDate=2020-01-01&endDate=2020-01-02", "alias", ""),
        ("/accounts", "type=loan&startDate=2020-01-01&cursor=", "alias", "c a b"),
        ("/accounts", "type=loan&orderBy=name", "alias", "a b c"),
        ("/accounts", "type=loan&sortBy=name&orderDirection=desc&limit=2&offset=1", "alias", "b a"),
        ("/assets", "status=ACTIVE&orderBy=name", "code", "USD"),
        ("/assets", "status=INACTIVE", "code", ""),
        ("/balances", "limit=2&page=2", "alias", "shop fees"),
        ("/balances", "account=wallet", "key", "default savings"),
        ("/accounts/alias/wallet/balances", "limit=10&orderDirection=desc", "key", "savings default"),
        ("/accounts/alias/wallet/balances", "limit=1&offset=1", "key", "savings"),
    ] {
        let page = bank.get(&format!("{list}?{query}")).await.expect(200);
        assert_eq!(lines(&page["items"], field).join(" "), expected, "{list}?{query}");
    }

    let second = bank.get("/transactions?limit=1&page=2").await.expect(200);
    for (cursor, expected) in [("prev_cursor", "100"), ("next_cursor", "2")] {
        let page = bank.get(&asking("/transactions?limit=1&offset=0", "cursor", text(&second[cursor]))).await;
        assert_eq!(column(&page.expect(200), "amount"), [expected], "{cursor}");
    }
}

async fn metadata_is_found_whatever_its_type(shape: Shape) {
    let bank = Bank::open(shape).await;
    let values = ["1042", r#""1042""#, "1.50", r#""1.5""#, "1e3", "true", "false", "-0.0", "9007199254740993", r#""""#];
    let (mut segments, mut payments) = (Vec::new(), Vec::new());
    for (index, value) in values.iter().enumerate() {
        // As text, so that no number is respelt on its way.
        let tagged =
            |body: &Value| with(body, json!({"metadata": {"v": "VALUE"}})).to_string().replace(r#""VALUE""#, value);
        segments.push(bank.post("/segments", tagged(&json!({"name": index.to_string()}))).await.created());
        payments.push(bank.send(tagged(&transfer("wallet", "shop", 1))).key(index).await.created());
    }
    let assert_finds = async |list: &str, made: &[String], value: &str, expected: &[usize]| {
        let path = asking(list, "metadata.v", value);
        let expected = Vec::from_iter(expected.iter().map(|&index| made[index].clone()));
        assert_eq!(ids(&bank, &path).await, expected, "{path}");
        assert_eq!(count(&bank, &path).await, expected.len(), "{path}");
    };
    for (list, made) in [("/segments", &segments), ("/transactions", &payments)] {
        for (value, expected) in [
            ("1042", &[0, 1][..]),
            ("1042.0", &[0]),
            ("01042", &[]),
            ("1.5", &[2, 3]),
            ("1.50", &[2]),
            ("15", &[]),
            ("1000", &[4]),
            ("true", &[5]),
            ("false", &[6]),
            ("0", &[7]),
            ("9007199254740993", &[8]),
            ("9007199254740992", &[]),
            ("", &[9]),
            ("1e99999999999999999999", &[]),
        ] {
            assert_finds(list, made, value, expected).await;
        }
        // PostgreSQL gives `1e3` back as `1000`.
        bank.patch(&format!("{list}/{}", made[4]), json!({"metadata": {"v": true}})).await.expect(200);
        assert_finds(list, made, "1000", &[]).await;
        assert_finds(list, made, "true", &[4, 5]).await;
    }
}

async fn names_are_found_in_any_case_and_script(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (organizations, ledgers) = (bank.under("/v1/organizations"), format!("/{}/ledgers", bank.organization));
    let accounts: &Client = &bank;
    for (client, list, fields, field, filter) in [
        (accounts, "/accounts", json!({"assetCode": "USD", "type": "deposit"}), "name", "name"),
        (&organizations, &ledgers, json!({}), "name", "name"),
        (&organizations, "", json!({"legalDocument": "1"}), "legalName", "legal_name"),
        (&organizations, "", json!({"legalDocument": "1", "legalName": "A"}), "doingBusinessAs", "doing_business_as"),
    ] {
        let entity = [client.post(list, with(&fields, json!({field: "JOÃO Álvares"}))).await.created()];
        let found = async |prefix: &str| ids(client, &asking(list, filter, prefix)).await;
        assert_eq!(found("joão á").await, entity, "{filter}");
        for (name, prefixes) in [
            ("Jo\u{61}\u{303}o", ["JOÃ", "joa\u{303}o"]),
            ("ΟΔΥΣΣΕΥΣ", ["οδυσ", "ΟΔΥΣ"]),
            ("Straße", ["STRASSE", "STRAẞ"]),
            ("İzmir Işık", ["izmir ışık", "İZMİR IŞ"]),
            ("Москва", ["моск", "МОСКВА"]),
        ] {
            client.patch(&format!("{list}/{}", entity[0]), json!({field: name})).await.expect(200);
            for prefix in prefixes {
                assert_eq!(found(prefix).await, entity, "{filter}={prefix}");
            }
        }
        assert!(found("joão").await.is_empty(), "{filter}");
    }
}
