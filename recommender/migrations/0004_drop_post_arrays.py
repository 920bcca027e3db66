from django.db import migrations


class Migration(migrations.Migration):
    # PostgreSQL alters no table in the transaction that changed its rows.
    dependencies = [("recommender", "0003_earlier_corpora")]
    operations = [migrations.DeleteModel(name="PostArrays")]
