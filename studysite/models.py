from django.db import models


class SharedKey(models.Model):
    """The generated secret key of the first server, which the others on its database adopt."""

    value = models.TextField()

    def __str__(self) -> str:
        return "The site's secret key"
