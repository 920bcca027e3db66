from django.contrib import admin

from survey.admin.study import StudyAdmin
from survey.admin.subject import SubjectAdmin
from survey.models import Study, Subject

admin.site.register(Study, StudyAdmin)
admin.site.register(Subject, SubjectAdmin)
admin.site.site_header = admin.site.site_title = "citestudy"
admin.site.index_title = "Studies"
admin.site.site_url = None
admin.site.enable_nav_sidebar = False
