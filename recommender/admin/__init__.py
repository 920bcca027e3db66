from django.contrib import admin

from recommender.admin.article import ArticleAdmin
from recommender.admin.corpus import CorpusAdmin
from recommender.models import Article, Corpus

admin.site.register(Corpus, CorpusAdmin)
admin.site.register(Article, ArticleAdmin)
