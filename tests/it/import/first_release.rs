//! Files that release 0.1.0 imported. The requests and the keys here are the ones that it sent for them.

use harness::client::transfer;
use harness::server::Shape;
use serde_json::{Value, json};

use super::{HEADER, assert_faults, assert_posted, import, imported};
use crate::bank::{Bank, column, with};

/// Posts a line from `wallet`, and asserts that it is new.
async fn post(bank: &Bank, key: &str, to: &str, amount: u32, details: Value) {
    let request = with(&transfer("wallet", to, amount), details);
    bank.send(request).key(format!("import:{key}")).await.created();
}

#[tokio::test]
async fn its_file_is_known_when_sorted_and_extended() {
    let bank = Bank::open(Shape::Embedded).await;
    for (key, date) in [
        ("708d47471a8e2a0713c2dda96311fc25afc5b418e3791f8a97fbb9c115bc3aec", "2025-03-14T00:00:00Z"),
        ("d28ed3574e4872f74f03e9ab3c9d0d7b8fbb1725f3c334e9f4c9eeacfebddf00", "2025-03-21T00:00:00Z"),
    ] {
        let details = json!({"description": "Rent", "metadata": {"import": "plain"}, "transactionDate": date});
        post(&bank, key, "shop", 5, details).await;
    }
    let run = async |days: &[u32]| {
        let lines = days.iter().map(|day| format!("wallet,shop,5.00,USD,2025-03-{day},Rent\n"));
        import(&bank, "postings --name plain", format!("{HEADER},date,description\n{}", String::from_iter(lines))).await
    };
    assert_posted(run(&[28, 21, 14]).await, 1, 2);
    let posted = imported(&bank, "plain").await;
    assert_eq!(column(&posted, "createdAt")[2..], ["2025-03-28T00:00:00Z"]);

    // Only the very request that was sent then finds a transaction whose words have changed since.
    let first = format!("/transactions/{}", column(&posted, "id")[0]);
    bank.patch(&first, json!({"description": "Checked", "metadata": null})).await.expect(200);
    assert_posted(run(&[14, 21, 28]).await, 0, 3);
    assert_eq!(bank.funds().await, ["85", "15", "0"]);
}

#[tokio::test]
async fn its_file_is_known_when_the_columns_that_it_dropped_are_read() {
    let bank = Bank::open(Shape::Embedded).await;
    for key in [
        "da9458e442c5363d49eeb70b86232a0474cf05022912a1a80b1cd6ef16b3d0fe",
        "cb6dcec5a60d085992c25c3deaefb9119194d86398f761ce9a882ca84b1aff0f",
    ] {
        post(&bank, key, "shop", 7, json!({"description": "", "metadata": {"import": "dropped"}})).await;
    }
    let file =
        format!("Payment ID,Posting Date,{HEADER}\nP1,2025-03-14,wallet,shop,7,USD\nP2,2025-03-21,wallet,shop,7,USD\n");
    let ignored = "postings --name dropped --ignore payment-id --ignore posting-date";
    let dated = "postings --name dropped --ignore payment-id --map posting-date=date";
    let referenced = "postings --name dropped --map payment-id=reference --map posting-date=date";
    assert_posted(import(&bank, ignored, &file).await, 0, 2);
    for arguments in [dated, referenced] {
        let outcome = import(&bank, arguments, &file).await;
        assert!(outcome.stderr.contains("garbled text: 2 of the lines"), "{outcome}");
        assert_posted(outcome, 0, 2);
        let with_twin = format!("{file}P3,2025-03-28,wallet,shop,7,USD\n");
        assert_faults(&import(&bank, arguments, with_twin).await, &[(4, "too few details to tell")]);
    }
    let extended = format!("{file}P3,2025-03-28,wallet,fees,7,USD\n");
    assert_posted(import(&bank, referenced, &extended).await, 1, 2);
    assert_posted(import(&bank, ignored, &extended).await, 0, 3);
    assert_eq!(bank.funds().await, ["79", "14", "7"]);
}

#[tokio::test]
async fn its_file_is_known_when_the_text_that_it_garbled_is_read_rightly() {
    let bank = Bank::open(Shape::Embedded).await;
    for (key, amount, reference, description) in [
        ("f2c853bb544accbcfe0db7b7d872a105e3a0d8503c8d62f8ae4f6e5e216d7805", 1, "è5", "Záloha è. 5"),
        ("3b9905d4ff7c251b3aa69c0bd9d60afeef0d6f2082d747815f9a2accd4df4d16", 2, "007", "'=x"),
        ("a7d499e6dd1f28c26be83bdb07831626fce7f86d125b370cffa5328c01e26c55", 3, "'-A", ""),
    ] {
        post(&bank, key, "fees", amount, json!({"description": description, "metadata": {"reference": reference}}))
            .await;
    }
    let windows_1250 = b"reference,from,to,amount,asset,description\n\
                         \xe85,wallet,fees,1,USD,Z\xe1loha \xe8. 5\n007,wallet,fees,2,USD,'=x\n'-A,wallet,fees,3,USD,\n";
    assert_posted(import(&bank, "postings --encoding windows-1250", windows_1250).await, 0, 3);
    let saved_again = format!(
        "reference,{HEADER},description\n-A,wallet,fees,3,USD,\n7,wallet,fees,2,USD,=x\nč5,wallet,fees,1,USD,Záloha č. 5\n"
    );
    assert_posted(import(&bank, "postings", &saved_again).await, 0, 3);
    assert_posted(import(&bank, "postings --ignore reference --name may", &saved_again).await, 0, 3);
    assert_eq!(bank.funds().await, ["94", "0", "6"]);
}
