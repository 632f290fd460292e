//! Commands and buttons that list pending approval requests and the agent's questions, and pass a
//! person's decision or answer to `approvals`, which checks and stores it.

use async_trait::async_trait;
use teamhand_protocol::Freshness;
use teamhand_text::clip;

use crate::{
    domain::{ApprovalId, ButtonValue, Choice, Memberships},
    engine::{
        approvals::{self, Ballot, Edit, Vote},
        commands::{
            Action, ActionRequest, ActionResult, Command, CommandContext, Invocation, Response,
            SlashArgument, first_word, notice_place,
        },
        feature::Feature,
    },
    text::plain_mentions,
};

/// `!pending`, `!approve`, `!reject`, `!edit`, `!withdraw` and `!choose`.
pub struct RequestsFeature;

#[async_trait]
impl Feature for RequestsFeature {
    fn commands(&self) -> Vec<Command> {
        let edit = |rest: &str| {
            let (argument, value) = first_word(rest);
            Vote::Edit(Edit::of(argument, (!value.is_empty()).then(|| plain_mentions(value))))
        };
        let choose = |typed: &Invocation<'_>| {
            let (code, number) = typed.code();
            let decide = |number| Decide::new(ApprovalId::new(code), Vote::Numbered(number));
            number.parse().map(decide).map_or(Response::Help, Response::act)
        };
        vec![
            Command::new("pending", |_| Response::act(ListPending))
                .in_help()
                .with_slash(SlashArgument::None),
            vote_command("approve", |_| Vote::Button(Choice::Approve.name()))
                .in_help()
                .with_slash(SlashArgument::Required),
            vote_command("reject", |reason| Vote::Reject {
                reason: clip(&plain_mentions(reason), 1_000).into(),
            })
            .with_slash(SlashArgument::Required),
            vote_command("edit", edit),
            vote_command("withdraw", |_| Vote::Withdraw),
            Command::new("choose", choose).in_help(),
        ]
    }

    /// Takes plain words for an argument's new value, if their author was just asked for one there.
    async fn intercept(&self, typed: &Invocation<'_>) -> anyhow::Result<Option<Response>> {
        let place = notice_place(typed.message);
        let awaited = approvals::awaited_edit(typed.store, &typed.by.id, &place).await?;
        Ok(awaited.map(|(id, number)| {
            let edit = Edit::Set(number.to_string(), typed.arguments.into());
            Response::act(Decide::new(id, Vote::Edit(edit)))
        }))
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let (approval, vote) = match (value, form) {
            (ButtonValue::Decide { approval, choice }, None) => {
                (approval, Vote::Button(choice.clone()))
            }
            (ButtonValue::Decide { approval, choice }, Some([reason])) if choice == "reject" => {
                (approval, Vote::Reject { reason: clip(reason.trim(), 1_000).into() })
            }
            (ButtonValue::Answer { approval }, Some(values)) => {
                (approval, Vote::Form(values.into()))
            }
            (ButtonValue::Edit { approval, argument: None }, Some(values)) => {
                (approval, Vote::Edit(Edit::Form(values.into())))
            }
            (ButtonValue::Edit { approval, argument: Some(number) }, values) => {
                (approval, Vote::Edit(Edit::of(&number.to_string(), values.map(<[_]>::concat))))
            }
            _ => return None,
        };
        Some(Box::new(Decide::new(approval.clone(), vote)))
    }
}

/// Makes a command that votes on the request whose code is typed, or else lists the requests.
fn vote_command(name: &'static str, vote: fn(&str) -> Vote) -> Command {
    Command::new(name, move |typed| match typed.code() {
        _ if typed.arguments.is_empty() => Response::act(ListPending),
        (code, rest) => Response::act(Decide::new(ApprovalId::new(code), vote(rest))),
    })
}

struct Decide {
    id: ApprovalId,
    vote: Vote,
    memberships: Memberships,
}

impl Decide {
    fn new(id: ApprovalId, vote: Vote) -> Self {
        Self { id, vote, memberships: Memberships::new() }
    }
}

#[async_trait]
impl Action for Decide {
    async fn prepare(&mut self, request: &ActionRequest<'_>) -> anyhow::Result<()> {
        if approvals::has_group_deciders(request.store, &self.id).await? {
            request
                .directories
                .look_up_groups(&request.by.id, Freshness::Now, &mut self.memberships)
                .await;
        }
        Ok(())
    }

    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        let CommandContext { tx, by, place, capabilities, is_click, .. } = context;
        let Self { id, vote, memberships } = *self;
        let ballot =
            Ballot { vote, by, place, memberships, opens_forms: is_click && capabilities.forms };
        Ok(match approvals::decide(tx, &id, ballot).await? {
            Ok(form) => form.map_or(ActionResult::None, ActionResult::Form),
            Err(why) => ActionResult::Notice(why),
        })
    }
}

struct ListPending;

#[async_trait]
impl Action for ListPending {
    async fn run(self: Box<Self>, context: CommandContext<'_, '_>) -> anyhow::Result<ActionResult> {
        approvals::pending(context.tx, &context.by.id).await.map(ActionResult::Notice)
    }
}
