//! One ledger that two tenants have, after it was exported from one and imported for the other.

use harness::client::Credentials;
use harness::server::{Installation, Shape};

use super::{customer, platform};
use crate::export::export;
use crate::lookup::figures;

/// The standard error of a command that must fail. `arguments` are split at spaces.
async fn refusal(installation: &Installation, arguments: &str) -> String {
    let outcome = installation.run(&Vec::from_iter(arguments.split(' '))).await;
    assert_eq!(outcome.status.code(), Some(1), "{arguments}: {outcome}");
    outcome.stderr
}

#[tokio::test]
async fn a_command_takes_the_live_copy_of_a_ledger_or_asks_which() {
    let main = platform(Shape::Embedded).await;
    let own = main.neighbour().await;
    let main = main.with("TENANT_SECRET_OWN", own.setting("DATABASE_URL"));
    let server = main.start().await;
    let (_, original) = customer(&server, "Before --id first").await;
    original.fund("wallet", 70).await.created();
    let second = Credentials::of_new_tenant(&main, "After --id second --database-secret OWN").await;
    let file = export(&main, &original).await.display().to_string();
    main.run(&["import", "ledger", &file, "--tenant", "After"]).await.success();

    let copy = original.with_token(&second.token(&server).await);
    copy.post("/transactions/json", harness::client::transfer("wallet", "@external/USD", "43.21")).await.created();
    assert_eq!([figures(&original, "wallet").await, figures(&copy, "wallet").await], ["70 0 0", "26.79 0 0"]);

    let ledger = original.ledger.as_str();
    for command in ["export", "verify --ledger", "reopen"] {
        let said = refusal(&main, &format!("{command} {ledger}")).await;
        assert!(said.contains("Choose --tenant first (Before) or --tenant second (After)"), "{command}: {said}");
    }
    let exports_the_copy = async |installation: &Installation, options: &[&str]| {
        installation.run(&[&["export", ledger], options].concat()).await.success().contains("43.21")
    };
    assert!(exports_the_copy(&main, &["--tenant", "After"]).await);
    assert!(refusal(&main, &format!("export {ledger} --tenant default")).await.contains("has no ledger"));

    main.registry("delete Before").await;
    assert!(exports_the_copy(&main, &[]).await);
    own.sql("UPDATE journals SET state = 'halted', halt_reason = 'of a test'").await;
    let outcome = main.run(&["verify", "--ledger", ledger]).await;
    assert!(outcome.status.code() == Some(1) && outcome.stdout.contains("of tenant second"), "{outcome}");
    main.run(&["verify", "--ledger", ledger, "--tenant", "first"]).await.success();
    assert!(main.run(&["reopen", ledger]).await.success().contains("because of a test"));

    // While the live copy cannot be seen, the abandoned one must not pass for it.
    let in_outage = main.with("TENANT_SECRET_OWN", format!("{}_gone", own.setting("DATABASE_URL")));
    assert!(refusal(&in_outage, &format!("export {ledger}")).await.contains("name its tenant with --tenant"));
    assert!(!exports_the_copy(&in_outage, &["--tenant", "first"]).await);
}
