//! The README's walk-through runs as written and prints what the README says.

use harness::manual;
use harness::server::Installation;

#[tokio::test]
async fn the_walk_through_prints_what_it_says() {
    manual::follow(&Installation::embedded().start().await, "README.md", &["## Walk-through"]).await;
}
