//! The manual's recipes and examples run as written and print what it says.

use harness::manual::follow;
use harness::server::Installation;

#[tokio::test]
async fn each_recipe_works_after_the_set_up_alone() {
    let server = Installation::embedded().start().await;
    for recipe in [
        "Wallet",
        "Card authorisation and capture",
        "Marketplace split with a refund",
        "Currency exchange",
        "Month-end close",
    ] {
        follow(&server, "docs/recipes.md", &["## Set-up", &format!("## {recipe}")]).await;
    }
}

#[tokio::test]
async fn a_month_goes_from_a_chart_of_accounts_to_its_close() {
    follow(&Installation::embedded().start().await, "docs/accounting.md", &["## The month"]).await;
}
