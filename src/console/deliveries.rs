//! The state of event delivery to each webhook and to RabbitMQ, for one ledger or for the whole tenant.

use maud::{Html, ToHtml, html};
use poem::Response;
use serde_json::json;
use uuid::Uuid;

use super::api_client::PAGE_LIMIT;
use super::confirmation::{self, Confirmation};
use super::error::Result;
use super::layout::{self, Heading};
use super::model::{Delivery, EntityId, ListPage, Webhook};
use super::request::PageRequest;
use super::ui::Column::{Action, Text, WideText};
use super::ui::Tone;
use super::{query, ui};
use crate::values::Time;

pub async fn list(request: PageRequest) -> Result<Response> {
    let ledger_id = request.ledger.as_ref().map(|ledger| ledger.id.to_string()).unwrap_or_default();
    let query = [("ledger_id", &*ledger_id), ("cursor", request.field("cursor")), PAGE_LIMIT];
    let page: ListPage<Delivery> = request.get("/deliveries", &query).await?;
    // All of a tenant's webhooks fit on one page. If they cannot be read, the rows are shown without their URLs.
    let webhooks = match request.get::<ListPage<Webhook>>("/webhooks", &[PAGE_LIMIT]).await {
        Ok(page) => page.items,
        Err(_) => Vec::new(),
    };

    let columns = [Text("Destination"), Text("State"), WideText("Last delivered"), WideText("Next attempt"), Action];
    let table = html! {
        @if page.items.is_empty() {
            (ui::empty_state(
                "Nothing is being delivered",
                "Add a webhook with POST /v1/webhooks, or set RABBITMQ_URL.",
            ))
        } @else {
            (ui::table(columns, page.items.iter().map(|delivery| row(&request, delivery, &webhooks))))
        }
        (ui::cursor_pager(&request, &page))
    };
    let heading = Heading {
        actions: ui::link_button("Refresh", &request.current_url()),
        ..Heading::new("Deliveries", "Events go out in order, and one that fails is tried again.")
    };
    layout::page(&request, heading, ui::card("", table))
}

/// A replay only brings the next attempt forward, so sending it twice does no more than sending it once.
pub async fn replay(request: PageRequest) -> Result<Response> {
    let id: Uuid = request.field("delivery").parse().unwrap_or_default();
    request.post::<EntityId>(&format!("/deliveries/{id}/replay"), json!({})).await?;
    let page = query::append("deliveries", &[("cursor", request.field("cursor"))]);
    let fallback = ui::alert(Tone::Success, "Replay started", "The delivery is being tried again.");
    confirmation::show(&request, Confirmation { page: &page, required_api_paths: &["/deliveries"], fallback }).await
}

fn destination<'a>(delivery: &Delivery, webhooks: &'a [Webhook]) -> &'a str {
    let Some(webhook_id) = delivery.webhook_id else { return "RabbitMQ" };
    match webhooks.iter().find(|webhook| webhook.id == webhook_id) {
        Some(webhook) => &webhook.url,
        None => "Webhook",
    }
}

fn row(request: &PageRequest, delivery: &Delivery, webhooks: &[Webhook]) -> [Html; 5] {
    let time_or_dash = |time: Option<Time>| time.map_or_else(|| "—".to_html(), |time| ui::timestamp(request, time));
    let is_failing = delivery.state == "failing";
    [
        html! {
            (destination(delivery, webhooks))
            @match delivery.ledger_id {
                None => small.below { "Organizations and ledgers" },
                Some(id) if request.ledger.is_none() => small.below { "Ledger " (id) },
                Some(_) => {},
            }
        },
        html! {
            (ui::status_badge(&delivery.state))
            @if let Some(error) = delivery.last_error.as_ref().filter(|_| is_failing) {
                small.below { "Attempt " (delivery.failures) ": " (error) }
            }
            @for events in &delivery.unrouted {
                small.below { "No queue took " (events.count) " of " (events.r#type) }
            }
            @if delivery.next_attempt_at.is_some_and(|time| time <= Time::now()) {
                small.below { "Trying again now" }
            }
        },
        time_or_dash(delivery.delivered_at),
        time_or_dash(delivery.next_attempt_at.filter(|_| is_failing)),
        html! {
            @if is_failing {
                form method="post" {
                    (ui::hidden_input("delivery", delivery.id))
                    (ui::secondary_button("Replay"))
                }
            }
        },
    ]
}
