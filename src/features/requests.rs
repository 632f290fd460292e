//! Commands and buttons that list pending approval requests and the agent's questions, and pass a
//! person's decision or answer to `approvals`, which checks and stores it.

use async_trait::async_trait;
use teamhand_protocol::Freshness;
use teamhand_text::clip;

use crate::{
    domain::{ApprovalId, ButtonValue, Choice, Memberships},
    engine::{
        approvals::{self, AWAITS_NUMBERS, Ballot, Edit, Selection, Vote, card_of},
        commands::{
            Action, ActionRequest, ActionResult, Command, CommandContext, Invocation, Response,
            SlashArgument, first_word, notice_place,
        },
        feature::Feature,
    },
    text::plain_mentions,
};

/// `!pending`, `!approve`, `!reject`, `!edit`, `!allow`, `!details`, `!withdraw` and `!choose`.
pub struct RequestsFeature;

#[async_trait]
impl Feature for RequestsFeature {
    fn commands(&self) -> Vec<Command> {
        let edit = |rest: &str| {
            let (argument, value) = first_word(rest);
            Vote::Edit(Edit::of(argument, (!value.is_empty()).then(|| plain_mentions(value))))
        };
        let pending = |typed: &Invocation<'_>| match typed.code().0 {
            code if code.is_empty() => Response::act(ListPending),
            code => Response::act(OnRequest::new(ApprovalId::new(code), Act::Show)),
        };
        vec![
            Command::new("pending", pending).in_help().with_slash(SlashArgument::None),
            vote_command("approve", |rest| Vote::Approve(rest.into()))
                .in_help()
                .with_slash(SlashArgument::Required),
            vote_command("reject", |reason| Vote::Reject {
                reason: clip(&plain_mentions(reason), 1_000).into(),
            })
            .with_slash(SlashArgument::Required),
            vote_command("edit", edit),
            vote_command("withdraw", |_| Vote::Withdraw),
            vote_command("allow", |_| Vote::Button(Choice::AllowHere.name())),
            request_command("details", |_| Act::Details),
            vote_command("choose", |rest| Vote::Numbered(rest.into())).in_help(),
        ]
    }

    /// Takes plain words for an argument's new value or for a batch's numbers, if their author was
    /// just asked for that there.
    async fn intercept(&self, typed: &Invocation<'_>) -> anyhow::Result<Option<Response>> {
        let place = notice_place(typed.message);
        let awaited = approvals::awaited_edit(typed.store, &typed.by.id, &place).await?;
        let vote = awaited.and_then(|(id, number)| match usize::try_from(number) {
            Ok(AWAITS_NUMBERS) => {
                Some((card_of(&id), Vote::Choose(Some(typed.arguments.parse().ok()?))))
            }
            _ => Some((id, Vote::Edit(Edit::Set(number.to_string(), typed.arguments.into())))),
        });
        Ok(vote.map(|(id, vote)| Response::act(OnRequest::new(id, Act::Vote(vote)))))
    }

    fn button(&self, value: &ButtonValue, form: Option<&[String]>) -> Option<Box<dyn Action>> {
        let action = |id: &ApprovalId, act| Some(Box::new(OnRequest::new(id.clone(), act)) as _);
        let (approval, vote) = match (value, form) {
            (ButtonValue::Details { request }, None) => return action(request, Act::Details),
            (ButtonValue::Show { request }, None) => return action(request, Act::Show),
            (ButtonValue::Choose { request }, values) => {
                (request, Vote::Choose(values.map(Selection::from_form)))
            }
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
        action(approval, Act::Vote(vote))
    }
}

fn vote_command(name: &'static str, vote: fn(&str) -> Vote) -> Command {
    request_command(name, move |rest| Act::Vote(vote(rest)))
}

/// Makes a command that acts on the request whose code is typed, or else lists the requests.
fn request_command(
    name: &'static str,
    act: impl Fn(&str) -> Act + Send + Sync + 'static,
) -> Command {
    Command::new(name, move |typed| match typed.code() {
        _ if typed.arguments.is_empty() => Response::act(ListPending),
        (code, rest) => Response::act(OnRequest::new(ApprovalId::new(code), act(rest))),
    })
}

enum Act {
    Vote(Vote),
    Details,
    /// Posts its card again.
    Show,
}

/// Something that a person does with one request.
struct OnRequest {
    id: ApprovalId,
    act: Act,
    memberships: Memberships,
}

impl OnRequest {
    fn new(id: ApprovalId, act: Act) -> Self {
        Self { id, act, memberships: Memberships::new() }
    }
}

#[async_trait]
impl Action for OnRequest {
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
        let Self { id, act, memberships } = *self;
        let ballot =
            &Ballot { by, place, memberships, opens_forms: is_click && capabilities.forms };
        Ok(match act {
            Act::Details => ActionResult::Notice(approvals::details(tx, &id, ballot).await?),
            Act::Show => approvals::show_again(tx, &id, ballot).await?.into(),
            Act::Vote(vote) => match approvals::decide(tx, &id, vote, ballot).await? {
                Ok(form) => form.map_or(ActionResult::None, ActionResult::Form),
                Err(why) => ActionResult::Notice(why),
            },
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
