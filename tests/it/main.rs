//! What Partida does, seen from outside. A behaviour is written once and runs on every shape it applies to.

/// Makes a test per shape of each `async fn(Shape)`, named like `holds::a_hold_is_settled_once::Redis`.
macro_rules! on_shapes {
    (all: $($behaviours:tt)+) => {
        on_shapes!([Embedded, Postgres, Redis, Async]: $($behaviours)+);
    };
    ($shapes:tt: $($behaviour:ident),+ $(,)?) => {
        $(on_shapes!($behaviour on $shapes);)+
    };
    ($behaviour:ident on [$($shape:ident),+]) => {
        #[allow(non_snake_case)]
        mod $behaviour {
            $(#[tokio::test]
            async fn $shape() {
                super::$behaviour(harness::server::Shape::$shape).await;
            })+
        }
    };
}

mod accounting;
mod backdating;
mod bad_input;
mod balances;
mod bank;
mod batches;
mod broker;
mod commands;
mod creates;
mod crud;
mod deletes;
mod downloads;
mod dsl;
mod entities;
mod events;
mod expiry;
mod export;
mod filters;
mod guards;
mod holds;
mod http;
mod idempotency;
mod import;
mod interruptions;
mod labels;
mod lists;
mod lookup;
mod memory;
mod model;
mod operating;
mod other_installations;
mod overdraft;
mod own_keys;
mod partial;
mod patches;
mod queries;
mod queue;
mod readme;
mod recipes;
mod reconciliation;
mod replicas;
mod reports;
mod reverts;
mod routes;
mod scale;
mod sessions;
mod settings;
mod setup;
mod statements;
mod tenants;
mod terms;
mod transfers;
mod upgrade;
