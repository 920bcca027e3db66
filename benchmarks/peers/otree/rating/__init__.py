"""The least that oTree needs for consent and two questions, about each of 30 articles."""

from otree.api import BaseConstants, BaseGroup, BasePlayer, BaseSubsession, Page, models, widgets


class C(BaseConstants):
    NAME_IN_URL = "rating"
    PLAYERS_PER_GROUP = None
    NUM_ROUNDS = 30


class Subsession(BaseSubsession):
    pass


class Group(BaseGroup):
    pass


class Player(BasePlayer):
    relevance = models.IntegerField(choices=[2, 1, 0], widget=widgets.RadioSelect)
    novelty = models.IntegerField(choices=[2, 1, 0], widget=widgets.RadioSelect)


class Consent(Page):
    @staticmethod
    def is_displayed(player):
        return player.round_number == 1


class Rate(Page):
    form_model = "player"
    form_fields = ["relevance", "novelty"]


page_sequence = [Consent, Rate]
