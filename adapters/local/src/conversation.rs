//! The loops of `teamhand chat` and `teamhand ask`. They read standard input, pass each line to the
//! core as a message or a button click, and wait until the agent is idle. They print prompts and
//! open cards, and send `!stop` on Ctrl-C, or when `ask` gets no decision on a card.

use std::io::IsTerminal;

use teamhand_protocol::{Addressing, Button, Card, Click, Gateway, Incoming, MessageId, NotStored};
use tokio::signal::ctrl_c;

use crate::{Mode, Terminal, Unanswered, cards::chosen_button, keyboard::Keyboard, unique_id};

impl Terminal {
    pub(crate) async fn converse(&self, gateway: &dyn Gateway) -> Result<(), NotStored> {
        match &self.mode {
            Mode::Ask { question } => self.ask(gateway, question).await,
            Mode::Chat { greeting, .. } => self.chat(gateway, greeting).await,
        }
    }

    async fn chat(&self, gateway: &dyn Gateway, greeting: &str) -> Result<(), NotStored> {
        if std::io::stdin().is_terminal() {
            self.screen.lock().notice(greeting);
        }
        for card in self.cards.all() {
            self.screen.lock().card(&card, None);
        }
        let mut keyboard = Keyboard::new(true);
        loop {
            self.wait_until_idle(gateway).await?;
            let card = self.cards.all().into_iter().next();
            let Some(line) = keyboard.line(&prompt(card.as_ref())).await else { return Ok(()) };
            // A schedule can put up a card while the prompt is waiting.
            let card = card.or_else(|| self.cards.all().into_iter().next());
            let choice = card.as_ref().and_then(|card| chosen_button(card, &line)).cloned();
            self.submit(gateway, &line, choice.or_else(|| self.cards.in_list(&line))).await?;
        }
    }

    async fn ask(&self, gateway: &dyn Gateway, question: &str) -> Result<(), NotStored> {
        self.send_message(gateway, question).await?;
        let mut keyboard = Keyboard::new(false);
        loop {
            self.wait_until_idle(gateway).await?;
            let Some(card) = self.cards.all().into_iter().next() else { return Ok(()) };
            let prompt = prompt(Some(&card));
            let line = tokio::select! {
                line = keyboard.line(&prompt) => line,
                _ = ctrl_c() => None,
                // Somebody else may decide meanwhile, from a copy of the card.
                () = self.delivered.notified() => continue,
            };
            let Some(line) = line else {
                let choices = Vec::from_iter(card.buttons.iter().map(|it| it.label.as_str()));
                let why = format!(
                    "the request above got no decision, and is withdrawn. Run this in a terminal, or \
                     give the choice on standard input: {}.",
                    choices.join(", ")
                );
                *self.outcome.lock() = Some(Err(Unanswered(why)));
                self.send_message(gateway, "!stop").await?;
                return self.wait_until_idle(gateway).await;
            };
            self.submit(gateway, &line, chosen_button(&card, &line).cloned()).await?;
        }
    }

    /// Waits for the agent to finish. Ctrl-C meanwhile sends `!stop`.
    async fn wait_until_idle(&self, gateway: &dyn Gateway) -> Result<(), NotStored> {
        let route = self.place.route();
        let interrupts = async {
            while ctrl_c().await.is_ok() {
                self.send_message(gateway, "!stop").await?;
            }
            std::future::pending().await
        };
        tokio::select! {
            settled = gateway.wait_until_idle(&route) => settled,
            failed = interrupts => failed,
        }
    }

    async fn send_message(&self, gateway: &dyn Gateway, text: &str) -> Result<(), NotStored> {
        self.cards.set_following_up(false);
        let message = Incoming {
            is_by_bot: false,
            id: MessageId::new(unique_id()),
            place: self.place.clone(),
            author: self.me.id.clone(),
            markdown: text.trim().to_owned(),
            addressing: Addressing::Bot,
            // It counts as a thread, so that `!stop` spares the conversations of other terminals.
            in_thread: true,
            files: Vec::new(),
            quote: None,
        };
        gateway.message(message).await
    }

    /// Clicks the button that a typed line chose, or else sends the line unless it is blank.
    async fn submit(
        &self,
        gateway: &dyn Gateway,
        line: &str,
        chosen: Option<Button>,
    ) -> Result<(), NotStored> {
        match chosen {
            Some(Button { value, .. }) => {
                self.cards.set_following_up(true);
                let (id, place) = (MessageId::new(unique_id()), self.place.clone());
                let click = Click { id, place, clicker: self.me.id.clone(), value };
                gateway.click(click).await.map(drop)
            }
            None if line.trim().is_empty() => Ok(()),
            None => self.send_message(gateway, line).await,
        }
    }
}

/// The input prompt. It names the card that a choice would go to, since several can be open.
fn prompt(card: Option<&Card>) -> String {
    card.map_or_else(|| "> ".to_owned(), |card| format!("{} > ", card.title))
}
